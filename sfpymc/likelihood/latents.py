"""Latents: what is unknown about a galaxy besides its true values, and so must be integrated over.

Each galaxy has a few *axes*, which are independent standard normal variables. The first is the true
value of x, such as the stellar mass. The others belong to members of one family, `Latent`, each of
which shifts something in proportion to its own axes and to the shift of x:

- `shared_factors` multiplies the variables, as an error in the distance does.
- `correlated_noise` is the part of the noise that several entries have in common.
- `uncertain_covariates` gives the true values of covariates that have errors or gaps.

A galaxy that an axis does not shift has one node on it, which costs nothing.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from sfpymc._constants import LN10
from sfpymc._types import Bools, Floats, Ints
from sfpymc.catalog import Kind, Measurements
from sfpymc.likelihood.covariate import CovariatePrior, TrueValues
from sfpymc.likelihood.noise import Responses, with_known_noise

type Effect = Literal["covariates", "peaks", "noise"]

_ROUNDING = 1e-6  # an axis that shifts nothing by more than this is an artefact of rounding
# Guesses of the dex by which an axis moves a relation, for the number of nodes to start with.
_DEX_OF_A_GAP = 0.15
_MOST_RELATIVE_NOISE = 0.3
_LEAST_REST = 0.1  # of a precise entry's variance that is its own, relative to a noisy entry's


class Shifts(NamedTuple):
    """What given values of the latents do to some galaxies. None stands for no shift."""

    x: Any = None  # (..., galaxy): the true x less the measured one
    covariates: Any = None  # (..., galaxy, covariate): likewise
    # (..., galaxy, variable): what the errors add to lg y or, on a linear scale, to the value
    peaks: Any = None


@dataclass(frozen=True)
class Latent:
    """Shifts of several quantities, which are linear in the shift of x and in their own axes."""

    mean: Floats  # (galaxy, quantity)
    with_x: Floats  # (galaxy, quantity): the shift for each unit of the shift of x
    loadings: Floats  # (galaxy, axis, quantity): the shift for each unit of an axis
    sizes: Floats  # (galaxy, axis): roughly the dex by which each axis moves a relation

    @classmethod
    def of(cls, loadings: Floats, sizes: Floats, *, mean: Any = 0.0, with_x: Any = 0.0) -> Self:
        """Keep only the axes that shift some galaxy."""
        shape = (len(loadings), loadings.shape[-1])
        is_real = sizes > _ROUNDING
        kept = is_real.any(axis=0)
        return cls(
            np.broadcast_to(mean, shape),
            np.broadcast_to(with_x, shape),
            (loadings * is_real[..., None])[:, kept],
            (sizes * is_real)[:, kept],
        )

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.mean[rows], self.with_x[rows], self.loadings[rows], self.sizes[rows])

    def shift(self, x_shift: Floats, offset: Floats) -> Floats:
        """Return the (galaxy, quantity) shifts at (galaxy, axis) offsets."""
        own = np.einsum("ga,gaq->gq", offset, self.loadings)
        return self.mean + self.with_x * x_shift[:, None] + own


@dataclass(frozen=True)
class Latents:
    """All the latents of some galaxies.

    Parameters
    ----------
    measurements
        The galaxies' entries, with their errors as quoted.
    x
        What is known of each true x.
    members
        The other latents, by what they shift. Shifts of the peaks are in `units`. The noise is in
        units of each error, and comes last.
    rest
        With correlated errors: the fraction of each entry's error that is left once the latents
        are known.
    x_step
        The change in x that moves a relation by roughly 1 dex.
    """

    measurements: Measurements
    x: TrueValues
    members: Mapping[Effect, Latent] = field(default_factory=dict)
    rest: Floats | None = None
    x_step: float = 1.0

    def __len__(self) -> int:
        return len(self.measurements)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(
            self.measurements[rows],
            self.x[rows],
            {effect: each[rows] for effect, each in self.members.items()},
            None if self.rest is None else self.rest[rows],
            self.x_step,
        )

    @cached_property
    def units(self) -> Floats:
        """For each entry, what counts as one dex: 1, or the step of a linear scale."""
        return np.where(self.measurements.step > 0, self.measurements.step, 1.0)

    @property
    def sizes(self) -> Floats:
        """Roughly the dex by which each (galaxy, axis) moves a relation. It is 0 for no shift."""
        slope: Any = 1 / self.x_step
        if "peaks" in self.members:
            slope = np.maximum(abs(self.members["peaks"].with_x).max(axis=1), slope)
        along_x = self.x.sd * slope
        return np.column_stack([along_x, *(each.sizes for each in self.members.values())])

    @property
    def noise_axes(self) -> slice:
        """The axes that shift the measured values. Each of their nodes needs its own rule."""
        before = 1 + sum(x.sizes.shape[1] for name, x in self.members.items() if name != "noise")
        return slice(before, None)

    @property
    def move_measurements(self) -> Bools:
        """Whether the latents of each galaxy change what is measured at given true values."""
        found = np.zeros(len(self), bool)
        for effect, each in self.members.items():
            if effect != "covariates":
                found |= each.sizes.any(axis=1) | each.with_x.any(axis=1)
        return found

    def shifts(self, owner: Ints, offset: Floats) -> Shifts:
        """Return the shifts of the galaxies `owner`, at (galaxy, axis) offsets."""
        return self._shifts(owner, self.x[owner].shift(offset[:, 0]), offset)

    def draw(self, rng: np.random.Generator) -> Shifts:
        """Draw each galaxy's shifts."""
        x_shift = self.x.draw(rng) if self.x.sd.any() else np.zeros(len(self))
        others = rng.standard_normal((len(self), self.sizes.shape[1] - 1))
        return self._shifts(np.arange(len(self)), x_shift, np.column_stack([x_shift, others]))

    def entries(self, owner: Ints, offset: Floats) -> Measurements:
        """Return the entries of the galaxies `owner`, less the noise that these offsets give."""
        data = self.measurements[owner]
        if self.rest is None:
            return data
        known = np.zeros(data.value.shape)
        if "noise" in self.members:
            noise = self.members["noise"][owner]
            known = noise.shift(np.zeros(len(owner)), offset[:, self.noise_axes])
        return with_known_noise(data, known, self.rest[owner])[0]

    def _shifts(self, owner: Ints, x_shift: Floats, offset: Floats) -> Shifts:
        found = {
            effect: self.members[effect][owner].shift(x_shift, offset[:, axes])
            for effect, axes in self._axes()
        }
        lg_factor = found.get("peaks")
        if "noise" in found and self.rest is not None:
            _, scaled = with_known_noise(self.measurements[owner], found["noise"], self.rest[owner])
            lg_factor = scaled if lg_factor is None else lg_factor + scaled
        peaks = None if lg_factor is None else lg_factor * self.units[owner]
        return Shifts(x_shift, found.get("covariates"), peaks)

    def _axes(self) -> Iterator[tuple[Effect, slice]]:
        """Each member, with the place of its axes among all."""
        first = 1
        for effect, each in self.members.items():
            last = first + each.sizes.shape[1]
            yield effect, slice(first, last)
            first = last

    def with_factors(self, factors: Latent) -> Self:
        """Add factors on the variables. They are merged with any earlier ones.

        Independent normal shifts add up to one normal shift. Its principal axes are never more than
        the variables that it moves, and fewer if two errors move them alike.
        """
        loadings = factors.loadings
        with_x = factors.with_x
        if "peaks" in self.members:
            loadings = np.concatenate([self.members["peaks"].loadings, loadings], axis=1)
            with_x = self.members["peaks"].with_x + with_x
        if not (loadings.any() or with_x.any()):
            return self
        _, sizes, directions = np.linalg.svd(loadings, full_matrices=False)
        merged = Latent.of(sizes[..., None] * directions, sizes, with_x=with_x)
        return replace(self, members={**self.members, "peaks": merged})


def shared_factors(
    latents: Latents, of_x: Floats, of_variables: Floats, x_error: Floats
) -> Latents:
    """Add errors that move x and the variables together.

    Parameters
    ----------
    of_x, of_variables
        The dex by which one standard deviation of each error moves the measured x and the measured
        variables. The shapes are (galaxy, error) and (galaxy, error, variable). A variable on a
        linear scale moves in its own unit.
    x_error
        The whole error of each x, of which these errors are a part.

    Notes
    -----
    The shift of x is minus the sum of its errors. Given that sum, the errors are still normal, but
    with a mean that follows it and a smaller variance. If they are all of x's error, one of them is
    fixed by the others, and needs no axis.
    """
    of_variables = of_variables / latents.units[:, None]
    # The direction, among the errors, in which they move x, and their share of its variance.
    length = np.linalg.norm(of_x, axis=1, keepdims=True)
    direction = of_x / np.maximum(length, 1e-150)
    share = np.minimum(length / np.maximum(x_error[:, None], 1e-150), 1.0) ** 2
    along = np.einsum("ge,gev->gv", direction, of_variables)
    with_x = -along * share / np.maximum(length, 1e-150)
    explained = direction[..., None] * (along * (1 - np.sqrt(1 - share)))[:, None]
    loadings = of_variables - explained
    sizes = np.linalg.norm(loadings, axis=-1)
    return latents.with_factors(Latent.of(loadings, sizes, with_x=with_x))


def correlated_noise(latents: Latents, correlation: Floats) -> Latents:
    """Add (galaxy, variable, variable) correlations between the errors.

    The errors are written as a few common factors, plus an independent rest. The rest is made as
    large as it can be, so that n linked errors need at most n − 1 factors.
    """
    data = latents.measurements
    n, d = data.value.shape
    is_noisy = (data.kind != Kind.MISSING) & (data.error > 0)
    links = (correlation - np.eye(d)) * is_noisy[:, :, None] * is_noisy[:, None, :]
    if not links.any():
        return latents
    _, labels = connected_components(links.any(axis=0))
    relative = np.clip(Responses.of(data).width, 1e-3, _MOST_RELATIVE_NOISE)
    rest = np.ones((n, d))
    factors = []
    for label in np.unique(labels[links.any(axis=(0, 1))]):
        linked = np.flatnonzero(labels == label)
        loadings = np.zeros((n, len(linked) - 1, d))
        own = links[:, linked][..., linked]
        loadings[..., linked], rest[:, linked] = _common_factors(own, relative[:, linked])
        factors.append(loadings)
    loadings = np.concatenate(factors, axis=1)

    # Noise in dex, or on a linear scale, only shifts the peaks.
    only_shifts = is_noisy & (data.dex | (data.step > 0))
    is_in_dex = (only_shifts[:, None] | (abs(loadings) < _ROUNDING)).all(axis=-1, keepdims=True)
    in_dex = loadings * is_in_dex * np.where(only_shifts, data.error / latents.units, 0.0)[:, None]
    latents = latents.with_factors(Latent.of(in_dex, np.linalg.norm(in_dex, axis=-1)))

    loadings = loadings * ~is_in_dex
    noise = Latent.of(loadings, np.linalg.norm(loadings * relative[:, None], axis=-1) / LN10)
    members = {**latents.members, "noise": noise} if noise.sizes.size else latents.members
    return replace(latents, members=members, rest=rest)


def _common_factors(links: Floats, relative: Floats) -> tuple[Floats, Floats]:
    """Return the loadings and the rests that give correlations with a diagonal of zeros.

    The entries with the smallest `relative` errors get the largest loadings. The factors then move
    the galaxy least within its population, and need the fewest nodes.
    """
    identity = np.eye(links.shape[1])
    is_linked = links.any(axis=1)
    noisiest = np.max(relative * is_linked, axis=1, keepdims=True, initial=1e-3)
    shares = np.where(is_linked, np.maximum((relative / noisiest) ** 2, _LEAST_REST), 1.0)
    whitened = (links + identity) / np.sqrt(shares[:, :, None] * shares[:, None])
    own = np.where(is_linked, shares * np.linalg.eigvalsh(whitened)[:, :1], 1.0)
    common = links + (1 - own)[..., None] * identity
    return _principal_axes(common)[:, :-1], np.sqrt(own)


def _principal_axes(covariance: Floats) -> Floats:
    """Return the (galaxy, axis, quantity) loadings that give a covariance, the largest first."""
    variances, directions = np.linalg.eigh(covariance)
    lengths = np.sqrt(np.where(variances > 1e-10, variances, 0.0))
    return (directions * lengths[:, None]).swapaxes(1, 2)[:, ::-1]


def uncertain_covariates(
    latents: Latents,
    prior: CovariatePrior,
    x: Floats,
    measured: Floats,
    errors: Floats,
) -> Latents:
    """Add the true values of (galaxy, covariate) measurements. A gap has an infinite error.

    The covariates follow x, so they also say something about the true x.
    """
    mean, slope = prior.line(x + latents.x.mean)
    mean = mean - slope * latents.x.mean[:, None]  # at the measured x
    scatter = np.array(prior.covariance)
    precision = prior.precision(errors)
    gain = scatter @ precision
    surprise = measured - mean
    is_uncertain = errors > 0

    sd = np.sqrt(scatter.diagonal())
    covariance = (scatter - gain @ scatter) / np.outer(sd, sd)
    covariance *= is_uncertain[:, :, None] * is_uncertain[:, None, :]
    loadings = _principal_axes(covariance)
    member = Latent.of(
        loadings * sd,
        _DEX_OF_A_GAP * np.linalg.norm(loadings, axis=-1),
        mean=is_uncertain * (np.einsum("gij,gj->gi", gain, surprise) - surprise),
        with_x=is_uncertain * (slope - np.einsum("gij,gj->gi", gain, slope)),
    )
    weighted = np.einsum("gi,gij->gj", slope, precision)
    true_x = latents.x.updated((weighted * slope).sum(axis=1), (weighted * surprise).sum(axis=1))
    return replace(latents, x=true_x, members={"covariates": member, **latents.members})
