"""Marginals of any kind, joined by the copula and the zeros."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats, Seed
from sfpymc.catalog.scales import LOGARITHMIC, Scale
from sfpymc.likelihood._kernel.layout import MARGINAL, ZERO_LOGITS
from sfpymc.likelihood.general.marginals import GeneralMarginal
from sfpymc.likelihood.population import Population


@dataclass(frozen=True, eq=False)
class GeneralPopulation:
    """A population in which each variable has a marginal of your choice.

    It takes the place of a `Population` in `CensoredCopula`, `copula_logp` and
    `likelihood.log_likelihood`. Its likelihood is slower.

    Parameters
    ----------
    marginals : sequence of LgStudentT, LgSkewNormal or PyMCMarginal
        The distribution of each variable's true values, where they are not zero.
    correlation : array_like or tensor of shape (..., variable, variable), optional
        The copula's correlation matrix, or each galaxy's. By default the variables are independent.
    zero_logit : array_like or tensor of shape (galaxy,) or (), optional
        The log odds that all variables are zero. By default there is no zero component.
    separate_zeros : bool, default False
        Let each variable be zero on its own, as in a `Population`.

    Raises
    ------
    InputError
        If a marginal is of another type.

    Examples
    --------
    >>> import sfpymc as sf
    >>> sfr = sf.LgStudentT(nu=4, mu=0.0, sigma=0.3)
    >>> gas = sf.LgSkewNormal(mu=9.8, sigma=0.6, alpha=-4)
    >>> population = sf.GeneralPopulation([sfr, gas], correlation=[[1, 0.6], [0.6, 1]])
    >>> population.draw(seed=1, size=1000).shape
    (1000, 2)
    """

    marginals: Sequence[GeneralMarginal]
    _: KW_ONLY
    correlation: Any = None
    zero_logit: Any = None
    separate_zeros: bool = False

    def __post_init__(self) -> None:
        is_list = isinstance(self.marginals, Sequence)
        if not (is_list and all(isinstance(each, GeneralMarginal) for each in self.marginals)):
            raise InputError(
                "Give a list with a marginal for each variable: an LgStudentT, an LgSkewNormal, or "
                "a PyMC distribution in the form PyMCMarginal(pm.Weibull, alpha=..., beta=...)."
            )

    def draw(
        self, seed: Seed = None, *, size: int | None = None, scales: Sequence[Scale] | None = None
    ) -> Floats:
        """Draw true values. The parameters must be arrays.

        Parameters
        ----------
        seed : int or numpy.random.Generator, optional
            The source of randomness.
        size : int, optional
            The number of galaxies. By default it is the length of the parameters.
        scales : sequence, optional
            A catalogue's `scales`, if some variables are on a linear one.

        Returns
        -------
        ndarray of shape (galaxy, variable)
            The true values, some of which may be exactly zero.

        Raises
        ------
        InputError
            If the parameters' shapes do not agree.
        """
        form, blocks = arranged(self, scales or [LOGARITHMIC] * len(self.marginals))
        galaxies = size or max(len(block) for block in blocks)
        return draw(form, matrix(form, blocks, galaxies), np.random.default_rng(seed))


class Parameters(NamedTuple):
    """The parts of a matrix of parameters, or of the derivatives by it, with a galaxy a row."""

    marginals: list[Floats]  # (galaxy, parameter) for each variable
    pairs: Floats  # the correlations below the diagonal
    logits: Floats  # of the zero patterns


@dataclass(frozen=True)
class GeneralForm:
    """All of a general population but the values of its parameters.

    Parameters
    ----------
    kinds
        The `kind` of each marginal, by which forms are compared.
    marginals
        One of each kind, without values.
    is_positive
        Whether each variable is a positive quantity, and so not on a linear scale.
    zeros
        For each zero pattern, a bit mask of the variables that are zero in it.
    """

    kinds: tuple[Any, ...]
    marginals: tuple[GeneralMarginal, ...] = field(compare=False)
    is_positive: tuple[bool, ...]
    zeros: tuple[int, ...]

    @property
    def columns(self) -> list[int]:
        """The number of columns in each block of the matrix of parameters."""
        d = len(self.marginals)
        count = sum(len(each.parameters) for each in self.marginals)
        return [1] * count + [d * (d - 1) // 2, len(self.zeros)]

    def split(self, theta: Floats) -> Parameters:
        """Return views of the parts of a (galaxy, parameter) matrix."""
        sizes = [len(each.parameters) for each in self.marginals] + [self.columns[-2]]
        *marginals, pairs, logits = np.split(theta, np.cumsum(sizes), axis=1)
        return Parameters(marginals, pairs, logits)

    def correlation(self, pairs: Floats) -> Floats:
        """Return the (galaxy, variable, variable) matrices that have these correlations."""
        d = len(self.marginals)
        matrices = np.ones((len(pairs), d, d))
        rows, columns = np.tril_indices(d, -1)
        matrices[:, rows, columns] = matrices[:, columns, rows] = pairs
        return matrices


def arranged(
    population: GeneralPopulation, scales: Sequence[Scale], convert: Callable = np.asarray
) -> tuple[GeneralForm, list[Any]]:
    """Return a population's form, and its parameters as (galaxy or 1, column) blocks.

    `convert` turns a parameter into an array or a tensor.
    """
    d = len(scales)
    if len(population.marginals) != d:
        raise InputError(f"There are {d} variables, but {len(population.marginals)} marginals.")
    is_positive = tuple(scale.is_positive for scale in scales)
    marginals = tuple(
        each if positive else each.on_linear_scale()
        for each, positive in zip(population.marginals, is_positive, strict=True)
    )
    if population.correlation is not None and convert(population.correlation).ndim < 2:
        raise InputError(f"The correlation must be a matrix of {d} by {d}.")
    joint = _joint(
        is_positive,
        correlation=population.correlation,
        zero_logit=population.zero_logit if any(is_positive) else None,
        separate_zeros=population.separate_zeros,
    )
    blocks = [convert(x)[..., None] for each in marginals for x in each.parameters.values()]
    blocks += joint.blocks(d, convert)[MARGINAL : ZERO_LOGITS + 1]
    if any(block.ndim > 2 for block in blocks):
        raise InputError("Each parameter is one number, or has one for each galaxy.")
    empty = tuple(each.with_parameters([None] * len(each.parameters)) for each in marginals)
    form = GeneralForm(tuple(each.kind for each in empty), empty, is_positive, joint.form(d).zeros)
    return form, [block[None] if block.ndim == 1 else block for block in blocks]


def matrix(form: GeneralForm, blocks: Sequence[Floats], galaxies: int) -> Floats:
    """Join the blocks into one (galaxy, parameter) matrix."""
    check_shapes(form, [block.shape for block in blocks], galaxies)
    pairs = zip(blocks, form.columns, strict=True)
    return np.hstack([np.broadcast_to(each, (galaxies, n)) for each, n in pairs], dtype=float)


def check_shapes(form: GeneralForm, shapes: Sequence[tuple[Any, ...]], galaxies: int) -> None:
    """Refuse blocks that do not suit the galaxies. A length that is not known yet is None."""
    for (length, width), columns in zip(shapes, form.columns, strict=True):
        if length not in (None, 1, galaxies) or width not in (None, 1, columns):
            raise InputError(
                f"A parameter has {length} by {width} values, which does not suit {galaxies} "
                f"galaxies and {len(form.marginals)} variables."
            )


def draw(form: GeneralForm, theta: Floats, rng: np.random.Generator) -> Floats:
    """Draw (galaxy, variable) true values, given a matrix of parameters."""
    own, pairs, logits = form.split(theta)
    joint = _joint(
        form.is_positive,
        correlation=form.correlation(pairs),
        zero_logit=(logits[:, 0] if len(form.zeros) == 1 else logits) if form.zeros else None,
        separate_zeros=len(form.zeros) > 1,
    )
    values = joint.draw(rng)
    for k, marginal in enumerate(form.marginals):
        rows = values[:, k] > 0
        if rows.any():
            marginal = marginal.with_parameters(own[k][rows].T)
            marginal.check()
            t = marginal.quantile(np.log(values[rows, k]))
            values[rows, k] = 10 ** np.clip(t, -300, 100) if form.is_positive[k] else t
    return values


def _joint(is_positive: tuple[bool, ...], **settings: Any) -> Population:
    """A population with some correlations and zeros, in which each ln y is a normal score."""
    never_zero = tuple(not each for each in is_positive)
    return Population(lg_peak=0.0, lg_shape=0.0, lognormal=True, never_zero=never_zero, **settings)
