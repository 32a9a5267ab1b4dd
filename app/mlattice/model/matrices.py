"""The matrix product, for code that both Numba and JAX run.

Numba's own calls SciPy's BLAS, whose import alone would add a third to the time of a command. At
the network's sizes these loops are as fast.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from mlattice.jit import compiled

type Array = Any
_LINE = 16  # numbers in a cache line
_u = np.uint64  # an index that cannot be negative needs no check for wrapping round


def product(a: Array, b: Array) -> Array:
    """`a @ b`, of two matrices."""
    return a @ b


@overload(product, strict=False)
def _compiled_product(*_: Any) -> Callable[[Array, Array], Array]:
    return lambda a, b: _product(a, b)


def aligned(values: np.ndarray) -> np.ndarray:
    """A copy that `product` reads faster."""
    copy = _zeros(values.size).reshape(values.shape)
    copy[:] = values
    return copy


@compiled
def _zeros(size: int) -> np.ndarray:
    """They start on a cache line, since a vector that spans two takes half as long again."""
    room = np.zeros(size + _LINE, np.float32)
    start = -np.int64(room.ctypes.data // 4) % _LINE
    return room[start : start + size]


@compiled
def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Blocks of four by four, whose factors stay in registers; then what is left over."""
    width = b.shape[1]
    out = _zeros(len(a) * width).reshape(len(a), width)
    rows, depth = len(a) - len(a) % 4, len(b) - len(b) % 4
    for i in range(0, rows, 4):
        for k in range(0, depth, 4):
            p, q = _across(a, i, k), _across(a, i + 1, k)
            r, s = _across(a, i + 2, k), _across(a, i + 3, k)
            for j in range(width):
                column = _down(b, k, j)
                out[_u(i), j] += _dot(p, column)
                out[_u(i + 1), j] += _dot(q, column)
                out[_u(i + 2), j] += _dot(r, column)
                out[_u(i + 3), j] += _dot(s, column)
    for i in range(rows, len(a)):  # a lone row is a query's own, and many of its features are 0
        for k in range(0, depth, 4):
            p = _across(a, i, k)
            for j in range(width if _dot(p, p) else 0):
                out[_u(i), j] += _dot(p, _down(b, k, j))
    for k in range(depth, len(b)):
        for i in range(len(a)):
            factor = a[i, _u(k)]
            for j in range(width):
                out[i, j] += factor * b[_u(k), j]
    return out


@compiled
def _across(a: np.ndarray, i: int, k: int) -> tuple[Any, ...]:
    return a[_u(i), _u(k)], a[_u(i), _u(k + 1)], a[_u(i), _u(k + 2)], a[_u(i), _u(k + 3)]


@compiled
def _down(b: np.ndarray, k: int, j: int) -> tuple[Any, ...]:
    return b[_u(k), j], b[_u(k + 1), j], b[_u(k + 2), j], b[_u(k + 3), j]


@compiled
def _dot(x: tuple[Any, ...], y: tuple[Any, ...]) -> Any:
    return x[0] * y[0] + x[1] * y[1] + x[2] * y[2] + x[3] * y[3]
