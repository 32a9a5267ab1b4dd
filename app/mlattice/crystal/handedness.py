"""Enantiomorphic space groups: mirror images, which have the same cell."""

import numpy as np

_PAIRS = (
    *((76, 78), (91, 95), (92, 96), (144, 145), (151, 153), (152, 154)),
    *((169, 170), (171, 172), (178, 179), (180, 181), (212, 213)),
)
EITHER_HAND = np.arange(231)
"""By group: the lower number of its enantiomorphic pair, or its own."""
for _first, _second in _PAIRS:
    EITHER_HAND[_second] = _first
