"""Figures published by Li, Yang, Dong and Hu, ACS Omega 6, 11585 (2021)."""

from mlattice_train.paper.features import FULL_SET
from mlattice_train.paper.learners import FOREST, NETWORK, SUPPORT_VECTORS

_R2 = {
    "cubic": {"a": 0.973, "volume": 0.793},
    "hexagonal": {"a": 0.900, "c": 0.757, "volume": 0.852},
    "trigonal": {"a": 0.838, "c": 0.700, "volume": 0.898},
    "tetragonal": {"a": 0.858, "c": 0.677, "volume": 0.862},
    "orthorhombic": {"a": 0.779, "b": 0.603, "c": 0.654, "volume": 0.787},
    "monoclinic": {"a": 0.530, "b": 0.498, "c": 0.518, "beta": 0.388, "volume": 0.881},
    "triclinic": {
        "a": 0.788,
        "b": 0.754,
        "c": 0.664,
        "alpha": 0.187,
        "beta": 0.188,
        "gamma": 0.087,
        "volume": 0.856,
    },
}
R2_BY_SYSTEM = {(system, name): r2 for system, row in _R2.items() for name, r2 in row.items()}

LEARNERS = {
    ("Magpie", FOREST): (0.732, 0.802, 1.559),
    ("Magpie", NETWORK): (0.691, 0.825, 1.678),
    ("Magpie", SUPPORT_VECTORS): (0.560, 1.063, 1.969),
    ("Enhanced", FOREST): (0.830, 0.512, 1.227),
    ("Enhanced", NETWORK): (0.706, 0.739, 1.625),
    ("Enhanced", SUPPORT_VECTORS): (0.602, 1.023, 1.886),
    ("Atom counts", FOREST): (0.887, 0.675, 1.005),
    ("Atom counts + Magpie", FOREST): (0.968, 0.150, 0.529),
    (FULL_SET, FOREST): (0.973, 0.144, 0.484),
    (FULL_SET, NETWORK): (0.960, 0.246, 0.592),
    (FULL_SET, SUPPORT_VECTORS): (0.951, 0.316, 0.656),
}
"""R², mean absolute error (Å) and root-mean-square error (Å) of cubic a."""

OTHER_SYSTEMS = {
    ("cubic", ("tetragonal",)): 0.966,
    ("cubic", ("orthorhombic",)): 0.920,
    ("cubic", ("tetragonal", "orthorhombic")): 0.920,
    ("cubic", ("hexagonal", "trigonal")): 0.955,
    ("cubic", ("tetragonal", "orthorhombic", "hexagonal", "trigonal")): 0.934,
    ("orthorhombic", ("cubic",)): 0.753,
    ("orthorhombic", ("cubic", "tetragonal")): 0.708,
    ("orthorhombic", ("cubic", "tetragonal", "trigonal")): 0.699,
}
"""R² of a on the first system, when the others' cells join its training set."""
