"""Sampling a posterior that has several modes, by folding them onto one.

A chain seldom crosses the valley between two modes. So each position about the first mode stands
for a matching position about every other mode too, and the chain samples their summed probability.
That has one peak. Afterwards each draw is given to one of its positions, in proportion to their
probabilities, which gives exact draws of the whole posterior. This is the Warp-U transformation of
Wang, Jones and Meng (2022).
"""

import zlib
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import log_softmax, softmax

from sfpymc._types import Floats
from sfpymc.inference.approximation import Density, Gaussian

_SOFTNESS = 4.0  # by which the variances are widened where space is divided between the modes


class Folded:
    """A log posterior with its `rivals` folded onto the `first` mode. With none it is unchanged.

    `density` returns the log posterior and its gradient for the model's present quadrature.
    """

    def __init__(
        self, density: Callable[[], Density], first: Gaussian, rivals: Sequence[Gaussian] = ()
    ) -> None:
        self._density = density
        modes = [first, *rivals]
        self._centres = np.array([mode.centre for mode in modes])
        self._maps = np.array([mode.root for mode in modes]) @ np.linalg.inv(first.root)
        self._log_volumes = np.linalg.slogdet(self._maps)[1]
        covariance = np.mean([mode.root @ mode.root.T for mode in modes], axis=0)
        self._pulls = np.linalg.solve(_SOFTNESS * covariance, (self._centres - first.centre).T).T
        self._midpoints = (self._centres + first.centre) / 2
        self._unfolded: dict[bytes, tuple[Floats, float]] = {}

    def logp_and_gradient(self) -> Density:
        """Return the folded log posterior with its gradient, as a function of position."""
        density = self._density()
        if len(self._centres) == 1:
            return density

        def folded(x: Floats) -> tuple[float, Floats]:
            _, _, terms, gradients = self._terms(density, x)
            total = np.logaddexp.reduce(terms)
            if not np.isfinite(total):
                return -np.inf, np.zeros_like(x)
            return float(total), np.exp(terms - total) @ gradients

        return folded

    def unfold(self, positions: Floats, logp: Floats | None = None) -> Floats:
        """Return draws of the posterior itself, given (..., size) draws of the folded one.

        If the draws' `logp` is given, it is changed in place to that of the posterior itself.
        """
        if len(self._centres) == 1:
            return positions
        density = self._density()
        unfolded = np.empty_like(positions)
        for index in np.ndindex(positions.shape[:-1]):
            key = positions[index].tobytes()
            if key not in self._unfolded:
                images, own, terms, _ = self._terms(density, positions[index])
                # The draw's own bits are its random number, so it unfolds alike at every look.
                chance = np.random.default_rng(zlib.crc32(key)).random()
                chosen = np.searchsorted(np.cumsum(softmax(terms))[:-1], chance)
                self._unfolded[key] = images[chosen], own[chosen]
            unfolded[index], own_logp = self._unfolded[key]
            if logp is not None:
                logp[index] = own_logp
        return unfolded

    def _terms(self, density: Density, x: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """For each mode: the matching position, its log posterior, its term and that's gradient.

        A term counts only that mode's part of the posterior at the position. The parts sum to 1
        everywhere, so nothing is counted twice.
        """
        images = self._centres + self._maps @ (x - self._centres[0])
        logp = np.full(len(images), -np.inf)
        gradients = np.zeros(images.shape)
        log_parts = log_softmax(((images[:, None] - self._midpoints) * self._pulls).sum(-1), axis=1)
        for m, image in enumerate(images):
            value, gradient = density(image)
            if np.isfinite(value) and np.isfinite(gradient).all():
                logp[m] = value
                by_part = self._pulls[m] - np.exp(log_parts[m]) @ self._pulls
                gradients[m] = (gradient + by_part) @ self._maps[m]
        return images, logp, logp + log_parts.diagonal() + self._log_volumes, gradients
