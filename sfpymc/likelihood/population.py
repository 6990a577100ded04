"""The distribution of true values that each galaxy is drawn from."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats, Ints, Seed
from sfpymc.catalog.limits import MAX_VARIABLES
from sfpymc.likelihood import marginals


class Form(NamedTuple):
    """What the kernel must know of a population besides numbers.

    Attributes
    ----------
    variables
        How many there are.
    lognormal
        A bit mask of the variables whose main component is log-normal.
    zeros
        For each zero pattern, a bit mask of the variables that are zero in it.
    """

    variables: int
    lognormal: int
    zeros: tuple[int, ...]

    @property
    def rows(self) -> tuple[int, ...]:
        """The number of rows that each of `Population.blocks` has in the kernel's matrix."""
        d = self.variables
        return (d, d, d, d, d, d * (d - 1) // 2, len(self.zeros))


@dataclass(frozen=True, eq=False, kw_only=True)
class Population:
    """Zero-inflated mixtures joined by a Gaussian copula, with each galaxy's own parameters.

    The parameters are arrays or PyTensor expressions, and broadcast against one another. Any
    axes before the ones named here count galaxies.

    Attributes
    ----------
    lg_peak : (..., variable)
        log10 of the peak: the mean of a gamma main component, the median of a log-normal one.
    lg_shape : (..., variable)
        log10 of the main component's shape a. A log-normal has the width 1/√a in ln y.
    outlier_shape, outlier_mean, outlier_fraction : (..., variable)
        The gamma component of outliers. Its mean is in units of the peak. None by default.
    correlation : (..., variable, variable)
        The copula's correlation matrix. Independent by default.
    zero_logit : (...), or (..., 2**variables − 1) with `separate_zeros`
        Log odds that all variables are zero. No zero component by default.
    separate_zeros
        Let each variable be zero on its own. Entry c − 1 of `zero_logit` is then the log odds,
        against no zeros, that exactly the variables in the bits of c are zero.
    lognormal
        Whether the main component is log-normal, for all variables or for each.
    """

    lg_peak: Any
    lg_shape: Any
    outlier_shape: Any = 1.0
    outlier_mean: Any = 1.0
    outlier_fraction: Any = 0.0
    correlation: Any = None
    zero_logit: Any = None
    separate_zeros: bool = False
    lognormal: bool | tuple[bool, ...] = False

    def form(self, variables: int) -> Form:
        """Return the structure of this population over so many variables."""
        if not 1 <= variables <= MAX_VARIABLES:
            raise InputError(f"The likelihood takes 1 to {MAX_VARIABLES} variables: {variables}.")
        everything = 2**variables - 1
        patterns = range(1 if self.separate_zeros else everything, everything + 1)
        flags = np.broadcast_to(self.lognormal, variables)
        lognormal = sum(2**k for k in range(variables) if flags[k])
        return Form(variables, lognormal, () if self.zero_logit is None else tuple(patterns))

    def blocks(self, variables: int, convert: Any = np.asarray) -> list[Any]:
        """Return the seven groups of parameters, each with its rows on the last axis."""
        correlation = np.eye(variables) if self.correlation is None else self.correlation
        logits = convert(np.zeros(0) if self.zero_logit is None else self.zero_logit)
        if self.zero_logit is not None and not self.separate_zeros:
            logits = logits[..., None]
        marginal = (self.outlier_shape, self.outlier_mean, self.outlier_fraction)
        blocks = [convert(block) for block in (self.lg_peak, self.lg_shape, *marginal)]
        pairs = convert(correlation)[..., *np.tril_indices(variables, -1)]
        return [block if block.ndim else block[None] for block in (*blocks, pairs, logits)]

    def matrix(self, shape: tuple[int, ...]) -> Floats:
        """Return the kernel's (parameter, galaxy) matrix for `shape` = (..., variable)."""
        return stack(self.blocks(shape[-1]), self.form(shape[-1]), shape[:-1])

    @property
    def shape(self) -> tuple[int, ...]:
        """(..., variable): the shape that the arrays broadcast to."""
        marginal = np.broadcast_shapes(*(block.shape for block in self.blocks(1)[:5]))
        d = marginal[-1] if self.correlation is None else np.shape(self.correlation)[-1]
        return (*np.broadcast_shapes(*(block.shape[:-1] for block in self.blocks(d))), d)

    def zero_probability(self) -> Floats:
        """Return the probability that each variable is zero, of shape (..., variable)."""
        shape = self.shape
        form = self.form(shape[-1])
        chances, zero = _patterns(self.matrix(shape), form)
        return (chances @ zero).reshape(shape)

    def score(self, y: Floats) -> tuple[Floats, Floats]:
        """Return the normal score Φ⁻¹(F(y)) and the log density in ln y of the non-zero part.

        `y` is positive, and broadcasts to (..., variable, point).
        """
        return self._marginals(np.log(y), invert=False)

    def quantile(self, z: Floats) -> Floats:
        """Return F⁻¹(Φ(z)) of the non-zero part, for `z` of shape (..., variable, point)."""
        return np.exp(self._marginals(z, invert=True)[0])

    def draw(self, seed: Seed = None, *, size: tuple[int, ...] | None = None) -> Floats:
        """Draw true values of shape `size` = (..., variable); by default one for each galaxy."""
        size = size or self.shape
        return draw(self.matrix(size), self.form(size[-1]), seed).reshape(size)

    def _marginals(self, points: Floats, *, invert: bool) -> tuple[Floats, Floats]:
        shape = np.broadcast_shapes((*self.shape, 1), np.shape(points))
        flat = np.broadcast_to(points, shape).reshape(-1, *shape[-2:])
        lognormal = self.form(shape[-2]).lognormal
        first, second = marginals.transform(self.matrix(shape[:-1]), lognormal, flat, invert)
        return first.reshape(shape), second.reshape(shape)


def stack(blocks: list[Floats], form: Form, galaxies: tuple[int, ...]) -> Floats:
    """Broadcast `Population.blocks` over the galaxies into the kernel's matrix."""
    count = int(np.prod(galaxies))
    try:
        parts = [
            np.broadcast_to(block, (*galaxies, rows)).reshape(count, rows).T
            for block, rows in zip(blocks, form.rows, strict=True)
        ]
    except ValueError as error:
        shapes = ", ".join(str(block.shape) for block in blocks)
        raise InputError(
            f"The parameters' shapes {shapes} do not fit {(*galaxies, form.variables)} "
            "(galaxies, variables)."
        ) from error
    return np.concatenate(parts, dtype=float)


def correlations(theta: Floats, d: int) -> Floats:
    """Return the (galaxy, d, d) correlation matrices in the kernel's matrix."""
    rows, columns = np.tril_indices(d, -1)
    matrices = np.tile(np.eye(d), (theta.shape[1], 1, 1))
    matrices[:, rows, columns] = matrices[:, columns, rows] = theta[5 * d : 5 * d + len(rows)].T
    return matrices


def _patterns(theta: Floats, form: Form) -> tuple[Floats, Bools]:
    """Each galaxy's chance of each zero pattern, and the variables that are zero in it."""
    logits = np.pad(theta[len(theta) - len(form.zeros) :], ((1, 0), (0, 0)))
    masks: Ints = np.array([0, *form.zeros])
    return softmax(logits.T, axis=1), (masks[:, None] >> np.arange(form.variables) & 1) == 1


def draw(theta: Floats, form: Form, seed: Seed) -> Floats:
    """Draw (galaxy, variable) true values from the kernel's matrix."""
    rng = np.random.default_rng(seed)
    n, d = theta.shape[1], form.variables
    z = np.linalg.cholesky(correlations(theta, d)) @ rng.standard_normal((n, d, 1))
    chances, zero = _patterns(theta, form)
    pattern = (rng.random((n, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    y = np.exp(marginals.transform(theta, form.lognormal, z, invert=True)[0][..., 0])
    return np.where(zero[pattern], 0.0, y)
