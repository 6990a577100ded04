"""The sum of the surrogates of a posterior's modes.

Each mode's part of the posterior has a surrogate and a frame of its own. A whitened position
stands for one place in each frame, as in `sfpymc.inference.nuts.folding`. Walkers travel on the sum
of the surrogates, which has one peak, and then take one of the modes by its share of that sum. So
the posterior itself is evaluated in one mode only.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from sfpymc._types import Floats, Ints
from sfpymc.inference.guided.surrogate import Surrogate


class Blend:
    """The sum of some surrogates. `offsets` are the constants that they leave out."""

    def __init__(self, surrogates: Sequence[Surrogate], offsets: Sequence[float]) -> None:
        self._surrogates = surrogates
        self.frames = [each.frame for each in surrogates]
        self.log_volumes = np.array([np.linalg.slogdet(each.root)[1] for each in self.frames])
        self._constants = np.add(offsets, self.log_volumes)

    def __call__(self, w: Floats) -> tuple[Floats, Floats]:
        """Return the log density and its gradient at (point, size) whitened positions."""
        terms, gradients = self._terms(w)
        if len(terms) == 1:
            return terms[0], gradients[0]
        total = np.logaddexp.reduce(terms)
        return total, (np.exp(terms - total)[..., None] * gradients).sum(axis=0)

    def term(self, w: Floats, mode: int) -> Floats:
        """Return the log of one mode's term in the sum."""
        return self._surrogates[mode](w)[0] + self._constants[mode]

    def assigned(self, w: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Draw a mode for each position, and return it with the log of its term."""
        terms = self._terms(w)[0]
        below = softmax(terms, axis=0).cumsum(axis=0)[:-1] < rng.random(len(w))
        modes = below.sum(axis=0)
        return modes, terms[modes, np.arange(len(w))]

    def _terms(self, w: Floats) -> tuple[Floats, Floats]:
        """Return the (mode, point) log terms, and their gradients."""
        values, gradients = zip(*(each(w) for each in self._surrogates), strict=True)
        return np.array(values) + self._constants[:, None], np.array(gradients)
