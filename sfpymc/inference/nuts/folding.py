"""Sampling a posterior that has several modes, by folding them onto one.

A chain seldom crosses the valley between two modes. So each position about the first mode stands
for a matching position about every other mode too, and the chain samples their summed probability.
That has one peak. Afterwards each draw is given to one of its positions, in proportion to their
probabilities, which gives exact draws of the whole posterior. This is the Warp-U transformation of
Wang, Jones and Meng (2022).
"""

import zlib
from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np
from scipy.special import softmax

from sfpymc._types import Floats
from sfpymc.inference.approximation import Densities, Density, Gaussian, at_one, one_by_one

_SOFTNESS = 4.0  # by which the variances are widened where space is divided between the modes


class Flat(Protocol):
    """What folding needs of a model. `sfpymc.inference.FlatModel` has it."""

    def values(self, positions: Floats) -> Floats:
        """Return the log posterior at (draw, size) positions."""

    def gradients(self, positions: Floats) -> tuple[Floats, Floats]:
        """Return it with its gradients."""

    def logp_and_gradient(self) -> Density:
        """Return both as a function of one position."""


class Division:
    """A smooth division of space between some modes. Their parts sum to 1 everywhere."""

    def __init__(self, modes: Sequence[Gaussian]) -> None:
        centres = np.array([mode.centre for mode in modes])
        covariance = np.mean([mode.root @ mode.root.T for mode in modes], axis=0)
        self._pulls = np.linalg.solve(_SOFTNESS * covariance, (centres - centres[0]).T).T
        self._midpoints = (centres + centres[0]) / 2

    def log_parts(self, positions: Floats) -> Floats:
        """Return the log of each mode's part, as (..., mode), at (..., size) positions."""
        pulls = np.vecdot(positions[..., None, :] - self._midpoints, self._pulls)
        return pulls - np.logaddexp.reduce(pulls, axis=-1, keepdims=True)

    def gradient(self, log_parts: Floats, mode: int | slice) -> Floats:
        """Return the gradient of the log of a mode's part, given what `log_parts` returned."""
        return self._pulls[mode] - np.exp(log_parts) @ self._pulls


class Folded:
    """A log posterior with its `rivals` folded onto the `first` mode. With none it is unchanged."""

    def __init__(self, flat: Flat, first: Gaussian, rivals: Sequence[Gaussian] = ()) -> None:
        self._flat = flat
        modes = [first, *rivals]
        self.modes = len(modes)
        self._centres = np.array([mode.centre for mode in modes])
        self._maps = np.array([mode.root for mode in modes]) @ np.linalg.inv(first.root)
        self._log_volumes = np.linalg.slogdet(self._maps)[1]
        self._division = Division(modes)
        self._known: dict[bytes, Floats] = {}  # the log posterior at each image of a position

    def values(self, positions: Floats) -> Floats:
        """Return the folded log posterior at (draw, size) positions."""
        if self.modes == 1:
            return self._flat.values(positions)
        return np.logaddexp.reduce(self._terms(positions)[2], axis=1)

    def gradients(self, positions: Floats) -> tuple[Floats, Floats]:
        """Return it with its gradients."""
        return self._gradients(self._flat.gradients, positions)

    def logp_and_gradient(self) -> Density:
        """Return both as a function of one position, for the model's present quadrature."""
        density = self._flat.logp_and_gradient()
        if self.modes == 1:
            return density
        return partial(at_one, partial(self._gradients, partial(one_by_one, density)))

    def unfold(self, positions: Floats, logp: Floats | None = None) -> Floats:
        """Return draws of the posterior itself, given (..., size) draws of the folded one.

        If the draws' `logp` is given, it is changed in place to that of the posterior itself.
        """
        if self.modes == 1:
            return positions
        flat = positions.reshape(-1, positions.shape[-1])
        images, own, terms = self._terms(flat)
        # A draw's own bits are its random number, so it unfolds alike at every look.
        chances = np.array([np.random.default_rng(zlib.crc32(x.tobytes())).random() for x in flat])
        below = np.cumsum(softmax(terms, axis=1), axis=1)[:, :-1] < chances[:, None]
        chosen = np.arange(len(flat)), below.sum(axis=1)
        if logp is not None:
            logp[...] = own[chosen].reshape(logp.shape)
        return images[chosen].reshape(positions.shape)

    def _images(self, positions: Floats) -> tuple[Floats, Floats]:
        """The (draw, mode, size) matching positions, and the log of each mode's part at each.

        A mode's term counts only its own part of the posterior, so nothing is counted twice.
        """
        images = self._centres + np.matvec(self._maps, (positions - self._centres[0])[:, None])
        return images, self._division.log_parts(images)

    def _terms(self, positions: Floats) -> tuple[Floats, Floats, Floats]:
        """For each draw and mode: the matching position, its log posterior, and its term."""
        images, log_parts = self._images(positions)
        keys = [x.tobytes() for x in positions]
        if new := {key: row for row, key in enumerate(keys) if key not in self._known}:
            found = self._flat.values(np.concatenate(images[list(new.values())]))
            self._known.update(zip(new, found.reshape(-1, self.modes), strict=True))
        logp = np.array([self._known[key] for key in keys])
        logp = np.where(np.isfinite(logp), logp, -np.inf)
        return images, logp, logp + log_parts.diagonal(axis1=1, axis2=2) + self._log_volumes

    def _gradients(self, evaluate: Densities, positions: Floats) -> tuple[Floats, Floats]:
        """The folded log posterior and its gradients, given the function of the unfolded ones."""
        if self.modes == 1:
            return evaluate(positions)
        images, log_parts = self._images(positions)
        logp, gradients = evaluate(np.concatenate(images))
        is_finite = np.isfinite(logp) & np.isfinite(gradients).all(axis=1)
        logp = np.where(is_finite, logp, -np.inf).reshape(images.shape[:2])
        gradients = np.where(is_finite[:, None], gradients, 0.0).reshape(images.shape)
        gradients += self._division.gradient(log_parts, slice(None))
        terms = logp + log_parts.diagonal(axis1=1, axis2=2) + self._log_volumes
        total = np.logaddexp.reduce(terms, axis=1)
        shares = np.exp(terms - np.where(np.isfinite(total), total, 0.0)[:, None])
        return total, np.vecmat(shares, np.vecmat(gradients, self._maps))
