"""The posterior as the guided sampler evaluates it: one mode's part at a time."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sfpymc._types import Floats
from sfpymc.inference.approximation import Densities, Gaussian, one_by_one
from sfpymc.inference.guided.moves import Points
from sfpymc.inference.nuts.folding import Division, Flat

_MANY_ALONE = 12_000  # gradients in exact steps, after which compiling them pays


class Divided:
    """A posterior that is divided into `parts` between its modes, and counts its evaluations."""

    def __init__(self, flat: Flat, modes: Sequence[Gaussian]) -> None:
        self._flat = flat
        self.division = Division(modes)
        self.parts = [Part(self, mode) for mode in range(len(modes))]
        self._counts: list[int] = []  # threads can add to a list safely
        self._gradient_counts: list[int] = []
        self._compiled: Densities | None = None

    @property
    def spent(self) -> int:
        """The evaluations so far."""
        return sum(self._counts) + sum(self._gradient_counts)

    @property
    def alone(self) -> int:
        """The gradients so far that were at one position, as in an exact step."""
        return self._gradient_counts.count(1)

    def compile_if_it_pays(self) -> None:
        """Compile the gradient once the chains have needed it at many lone positions."""
        if self._compiled is None and self.alone > _MANY_ALONE:
            self._compiled = partial(one_by_one, self._flat.logp_and_gradient())

    def values(self, positions: Floats) -> Floats:
        """Return the whole log posterior at (point, size) positions."""
        self._counts.append(len(positions))
        return self._flat.values(positions)

    def gradients(self, positions: Floats) -> tuple[Floats, Floats]:
        """Return it with its gradients."""
        self._gradient_counts.append(len(positions))
        compiled = self._compiled if len(positions) == 1 else None
        return (compiled or self._flat.gradients)(positions)


class Part:
    """One mode's part of a posterior. Its logarithm is −∞ wherever it is not finite."""

    def __init__(self, whole: Divided, mode: int) -> None:
        self._whole = whole
        self._mode = mode

    def values(self, positions: Floats) -> Floats:
        """Return the logarithm at (point, size) positions."""
        log_parts = self._whole.division.log_parts(positions)
        logp = self._whole.values(positions) + log_parts[:, self._mode]
        return np.where(np.isfinite(logp), logp, -np.inf)

    def points(self, positions: Floats) -> Points:
        """Return it with its gradient."""
        if not np.isfinite(positions).all():  # a lone trajectory has flown off
            return Points(positions, np.full(len(positions), -np.inf), np.zeros_like(positions))
        division = self._whole.division
        log_parts = division.log_parts(positions)
        logp, gradient = self._whole.gradients(positions)
        logp = logp + log_parts[:, self._mode]
        gradient = gradient + division.gradient(log_parts, self._mode)
        is_finite = np.isfinite(logp) & np.isfinite(gradient).all(axis=1)
        return Points(positions, np.where(is_finite, logp, -np.inf), gradient)
