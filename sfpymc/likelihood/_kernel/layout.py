"""How the kernel's arrays are arranged in memory.

The parameters come as a matrix `theta`, with one column for each galaxy. Its rows are the blocks
of `Population.blocks`, one after another. For d variables, the first five blocks have d rows each.
Then come the correlations 01, 02, 12, 03 and so on, and a logit for each zero pattern. A quiescent
population adds d gaps, d shapes and a logit. The output has the derivatives in the same rows, and
the log-likelihood in one more. A sampled sum has no derivatives, but its standard error in row 0.

A quadrature rule is two arrays: `entries[galaxy, variable]` and `nodes[:, node]`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.likelihood._kernel.lanes import inline, padded

MAX_NODES = 512  # for one entry

# The blocks of `theta` that have a row for each variable. Variable k is in row `block * d + k`.
LG_PEAK, LG_SHAPE, OUTLIER_SHAPE, OUTLIER_MEAN, OUTLIER_FRACTION = range(5)
MARGINAL = 5
ZERO_LOGITS = 6
BLOCKS = 10

VALUE, GRADIENT, NODE_POSTERIOR = range(3)  # what to compute; each includes those before it

# The last axis of `entries`: the first node, the number of nodes, ln max g, ln g(0), whether the
# nodes are placed anew at every evaluation, and the method. If the noise is Gaussian in ln y, the
# reported ln y and the noise's variance follow. Otherwise that variance is 0. SIDE is 1 for an
# upper limit, −1 for a lower one, and else 0.
START, LENGTH, LOG_SCALE, LOG_AT_ZERO, MOVES, METHOD, LN_CENTRE, LN_VARIANCE, SIDE = range(9)
ENTRY_COLUMNS = 9

# The methods. By default the kernel chooses. An entry can be summed NODE_BY_NODE, with expectation
# propagation over the others. Or it can be PROPAGATED even where the exact sum would be chosen.
CHOSEN, NODE_BY_NODE, PROPAGATED = range(3)

# The rows of `nodes`. LOG_RESPONSE is ln of the node's width in ln y times g(y) / max g.
Y, LN_Y, LOG_RESPONSE = range(3)
NODE_ROWS = 3

# An entry's description holds all that its nodes depend on, besides the parameters. They cover
# REACH standard deviations of each component, within the window from LOW to HIGH in ln y.
# An entry with moving nodes keeps its description in the place of its first nodes, row after row.
KIND, LAW, CENTRE, SIGMA, FLAT_BELOW, REACH, LOW, HIGH, EXTRA = range(9)
DESCRIPTION = 9

# The first two families that are defined. The quiescent population is log-normal.
OUTLIER_FAMILY = 0
LOGNORMAL_FAMILY = 1

# In the place of the packed families: the nodes hold scores and log weights already, in the rows
# LN_Y and LOG_RESPONSE. The node posterior then has the derivatives by the log weights and scores.
GIVEN_SCORES = -1

_FAMILY_BITS = 4


class Form(NamedTuple):
    """What the kernel must know of a population besides numbers.

    Parameters
    ----------
    families : tuple of int
        For each variable, the index of its main component's family.
    zeros : tuple of int
        For each zero pattern, a bit mask of the variables that are zero in it.
    quiescent : bool
        Whether there is a quiescent population.
    """

    families: tuple[int, ...]
    zeros: tuple[int, ...]
    quiescent: bool = False

    @property
    def variables(self) -> int:
        """The number of variables."""
        return len(self.families)

    @property
    def rows(self) -> tuple[int, ...]:
        """The number of rows in each block of `theta`."""
        d = self.variables
        quiescent = (d, d, 1) if self.quiescent else (0, 0, 0)
        return (d, d, d, d, d, d * (d - 1) // 2, len(self.zeros), *quiescent)

    @property
    def packed_families(self) -> int:
        """The families in one integer, which `family_of` reads."""
        return sum(family << _FAMILY_BITS * k for k, family in enumerate(self.families))


def broadcast(blocks: Sequence[Floats], form: Form, galaxies: tuple[int, ...]) -> list[Floats]:
    """Broadcast each block over the `galaxies`, to the shape (galaxy, row)."""
    count = int(np.prod(galaxies))
    try:
        return [
            np.broadcast_to(block, (*galaxies, rows)).reshape(count, rows)
            for block, rows in zip(blocks, form.rows, strict=True)
        ]
    except ValueError as error:
        shapes = ", ".join(str(block.shape) for block in blocks)
        raise InputError(
            f"The parameters' shapes {shapes} do not fit {(*galaxies, form.variables)} "
            "(galaxies, variables)."
        ) from error


def split(theta: Floats, form: Form) -> list[Floats]:
    """Return the (row, galaxy) blocks of `theta`, or of the derivatives by it."""
    return np.split(theta, np.cumsum(form.rows)[:-1])


def widened(theta: Floats) -> Floats:
    """Return `theta` with enough further columns that the kernel can read whole vectors."""
    wide = np.zeros((len(theta), padded(theta.shape[1])))
    wide[:, : theta.shape[1]] = theta
    return wide


@inline
def family_of(packed_families: int, k: int) -> int:
    """The index of variable k's family."""
    return packed_families >> _FAMILY_BITS * k & 2**_FAMILY_BITS - 1


@inline
def all_of_family(family: int, d: int) -> int:
    """The packed families of d variables that all have this one."""
    packed = 0
    for k in range(d):
        packed |= family << _FAMILY_BITS * k
    return packed


@inline
def pair_of(k: int, other: int) -> int:
    """The row of two variables' correlation, counted from the first correlation."""
    later = max(k, other)
    return (later * (later - 1) >> 1) + min(k, other)
