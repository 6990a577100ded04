"""Compiled: nodes that are placed anew at every evaluation, to follow the parameters.

The loop calls this part by address, so that another core can compile it at the same time.
"""

from functools import cache
from typing import Any

import numba
from numba import types

from sfpymc.likelihood._kernel.dispatch import source_hash
from sfpymc.likelihood._kernel.lanes import WIDTH, Array
from sfpymc.likelihood._kernel.layout import DESCRIPTION, LENGTH, START
from sfpymc.likelihood._kernel.placing import follow


@cache
def compiled() -> Any:
    """Return a numba C function that places one entry's nodes in the first array of `space`."""
    sources = source_hash()

    def entry(
        space: tuple[Array, ...],
        own: Array,
        nodes: Array,
        theta: Array,
        inverse: Array,
        galaxy: int,
        k: int,
        family: int,
    ) -> None:
        _ = sources  # so that numba's cache sees a change in any of them
        moved, landmarks, features, description = space
        for i in range(DESCRIPTION):
            description[i] = nodes[i // WIDTH, int(own[START]) + i % WIDTH]
        count = int(own[LENGTH])
        d = len(inverse)
        follow(moved, count, landmarks, features, description, theta, inverse, galaxy, k, d, family)

    row, table, cube = (types.Array(types.float64, axes, "C") for axes in (1, 2, 3))
    space = types.Tuple((table, table, table, row))
    signature = types.void(space, row, table, table, cube, *[types.intp] * 3)
    options: Any = {"error_model": "numpy", "_nrt": False}
    return numba.cfunc(signature, cache=True, **options)(entry)
