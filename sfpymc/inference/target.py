"""What a sampler is given."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from sfpymc._types import Floats
from sfpymc.inference.approximation import Gaussian, laplace_near
from sfpymc.inference.chains import Chains
from sfpymc.inference.ensemble.checkpoint import Checkpoint
from sfpymc.inference.ensemble.ranks import Communicator
from sfpymc.inference.flat import FlatModel
from sfpymc.likelihood.quadrature.policy import Quadrature

_NEARBY = 32  # positions about a mode, among which the quadrature is checked
_APART = 5.0  # standard deviations between two modes
_VALLEY = 2.0  # the drop in the log posterior between them
_MISSED_SHARE = 0.05  # of the probability, in a mode that the chains must visit


class Target(NamedTuple):
    """A posterior that is ready to sample. `Target.locate` makes one.

    Parameters
    ----------
    flat : FlatModel
        The model.
    quadrature : Quadrature
        Its quadrature rules, which are accurate about the mode.
    guess : Gaussian
        The Gaussian at the mode: `centre + root @ w` for a standard normal vector w.
    team : Communicator, optional
        The MPI ranks that share the work.
    checkpoint : Checkpoint, optional
        Where a sampler that can be resumed keeps its chain.
    rivals : tuple of Gaussian, optional
        Further modes, which a valley parts from the first.

    Examples
    --------
    >>> import numpy as np
    >>> import pymc as pm
    >>> from sfpymc.inference import FlatModel, Quadrature, Target
    >>> with pm.Model() as model:
    ...     mean = pm.Normal("mean", 3, 0.5)
    >>> flat = FlatModel(model)
    >>> Target.locate(flat, Quadrature(flat), np.random.default_rng(1)).guess.centre.round(2)
    array([3.])
    """

    flat: FlatModel
    quadrature: Quadrature
    guess: Gaussian
    team: Communicator = Communicator()
    checkpoint: Checkpoint | None = None
    rivals: tuple[Gaussian, ...] = ()

    @classmethod
    def locate(
        cls,
        flat: FlatModel,
        quadrature: Quadrature,
        rng: np.random.Generator,
        start: Floats | None = None,
    ) -> "Target":
        """Find the posterior mode, with a quadrature that is accurate about it.

        Parameters
        ----------
        flat : FlatModel
            The model.
        quadrature : Quadrature
            Its rules, which are refined in place.
        rng : numpy.random.Generator
            The source of the positions at which they are checked.
        start : ndarray of shape (size,), optional
            Where to start the search, by default the model's initial point.

        Returns
        -------
        Target
            The posterior, ready to sample.

        Raises
        ------
        InputError
            If the model gives the data no probability at its initial point.
        """
        guesses = []

        def search(start: Floats) -> tuple[Floats, Floats]:
            guesses.append(laplace_near(flat.gradients, start))
            return guesses[-1].centre, starting_points(flat.values, guesses[-1], _NEARBY, rng)

        quadrature.settle_mode(search, flat.start if start is None else start)
        return cls(flat, quadrature, guesses[-1])


def with_rivals(target: Target, starts: Iterable[Floats], rng: np.random.Generator) -> Target:
    """Climb from further starts, and add the modes that a chain would seldom cross over to."""
    flat = target.flat
    modes = [target.guess]
    for start in starts:
        if not np.isfinite(flat.values(start[None])[0]):
            continue  # the user has added something to the model that forbids it
        found = laplace_near(flat.gradients, start)
        if all(_are_apart(flat, found, known) for known in modes):
            nearby = [starting_points(flat.values, mode, _NEARBY, rng) for mode in (*modes, found)]
            if not target.quadrature.mend(np.concatenate(nearby)):
                found = laplace_near(flat.gradients, found.centre)
            modes.append(found)
    return target._replace(rivals=tuple(modes[1:]))


def unvisited_modes(target: Target, positions: Floats) -> list[str]:
    """Return a sentence for each probable mode that none of the (draw, size) positions is near.

    R-hat cannot notice such a mode, since every chain may have missed it.
    """
    modes = [target.guess, *target.rivals]
    centres, roots = map(np.array, zip(*modes, strict=True))
    shares = softmax(target.flat.values(centres) + np.linalg.slogdet(roots)[1])
    whitened = [mode.whitened(positions) for mode in modes]
    visited = np.linalg.norm(whitened, axis=2).argmin(axis=0)
    return [
        f"The posterior has a further mode with about {share:.0%} of the probability, which the "
        "chains did not visit. Sample with NUTS, or give priors that settle it."
        for index, share in enumerate(shares)
        if share > _MISSED_SHARE and index not in visited
    ]


def _are_apart(flat: FlatModel, one: Gaussian, other: Gaussian) -> bool:
    """Whether two modes are far from each other by the width of either, with a valley between."""
    offset = other.centre - one.centre
    distance = min(np.linalg.norm(np.linalg.solve(mode.root, offset)) for mode in (one, other))
    heights = flat.values(one.centre + np.linspace(0, 1, 7)[:, None] * offset)
    return bool(distance > _APART and min(heights) < min(heights[0], heights[-1]) - _VALLEY)


def starting_points(
    logp: Callable[[Floats], Floats], guess: Gaussian, count: int, rng: np.random.Generator
) -> Floats:
    """Draw positions from `guess`, pulling in any that the posterior itself makes implausible.

    `logp` gives the log posterior at (draw, size) positions.
    """
    lowest = logp(guess.centre[None])[0] - len(guess.centre) - 5
    w = rng.standard_normal((count, len(guess.centre)))
    rows = np.arange(count)
    for _ in range(30):
        rows = rows[~(logp(guess.position(w[rows])) > lowest)]
        if not rows.size:
            break
        w[rows] *= 0.7
    w[rows] = 0.0
    return guess.position(w)


class Sampler(Protocol):
    """A sampler's settings, and the sampling."""

    def sample(self, target: Target, rng: np.random.Generator, *, progress: bool) -> Chains:
        """Sample until converged or out of budget."""
