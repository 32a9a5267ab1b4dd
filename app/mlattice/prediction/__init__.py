"""From a request to its reply. `predictor` calls the steps, each a file, in this order.

1. `query`: read and check the request. A solid solution is split by `end_members`.
2. `symmetry`: infer the crystal system and z, where the request leaves them open.
3. `estimate`: the cell and its intervals.
4. `candidates`: other plausible cells.
5. `reply`: all of that as a dictionary.
"""
