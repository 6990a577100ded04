"""The initial value problem dM*/dt = (1 − R)·SFR, M*(0) = 0, for all tracks and draws at once.

Near M* = 0 the SFR goes as M*^p, so M* = 0 is a solution too. In v = (M*/1e10 Msun)^(1 − p) that
factor cancels: dv/dt is finite at v = 0, and a solver started there follows the growing solution.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import solve_ivp

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog.conventions import HELIUM
from sfpymc.evolution.histories import Downsizing, GasTable, History, equilibrium
from sfpymc.evolution.relations import GYR, PIVOT, Relations

MAX_VALUES = 20_000_000
"""The limit on times × tracks × draws, which keeps the results under a gigabyte."""
_MAX_EVALUATIONS = 200_000
_LN_FLOOR = np.log(1e-30 / PIVOT)  # stands for M* = 0, where the SFR's power is measured
_RESOLUTION = 0.25  # Gyr: the longest step through a history whose shape is unknown


class Equation:
    """The right-hand side, with the checks on what a user's functions return."""

    def __init__(
        self, history: History, relations: Relations, *, s: ArrayLike, time: ArrayLike
    ) -> None:
        self.history, self.relations = history, relations
        self.law = relations.depletion.reciprocal()
        self.time, labels = np.array(time, float, ndmin=1), np.array(s, float, ndmin=1)
        steps = np.diff(self.time, prepend=0.0) if self.time.ndim == 1 else np.empty(0)
        if not (steps.size and np.isfinite(steps).all() and (steps > 0).all()):
            raise InputError("The times must be positive and rising, in Gyr.")
        if labels.ndim > 2 or not labels.size or not np.isfinite(labels).all():
            raise InputError("The labels s must be finite numbers: (track,) or (track, draw).")
        self.s = labels.reshape(len(labels), -1)
        draws = {self.s.shape[1], relations.draws}
        if isinstance(history, Downsizing):
            draws |= {np.size(x) for x in vars(history).values()}
        if len(draws - {1}) > 1:
            raise InputError(
                f"The history, relations and labels have different numbers of draws: {draws}."
            )
        self.shape = len(labels), max(draws)
        if len(self.time) * len(labels) * max(draws) > MAX_VALUES:
            raise InputError(
                f"{len(self.time):,} times × {len(labels):,} tracks × {max(draws):,} draws is over "
                f"the limit of {MAX_VALUES:,} values. Use fewer draws."
            )
        self.evaluations = 0

    @np.errstate(all="ignore")
    def state(self, mass: Floats, time: float) -> tuple[Floats, Floats, Floats]:
        """Return the SFR, MHI and MH2 of (track, draw) stellar masses."""
        mass = np.where(mass > 0, mass, PIVOT * np.exp(_LN_FLOOR))
        gas, fraction = self._gas(time), self._fraction(mass, time)
        if fraction.max() > 1:
            at = mass[np.broadcast_to(fraction > 1, mass.shape)].min()
            raise InputError(
                f"The molecular fraction exceeds 1 at M* = {at:.3g} Msun, which makes the "
                "neutral gas mass negative. Cap it, as with np.minimum(fraction, 1)."
            )
        mh2 = fraction * gas
        sfr = np.exp(self._ln_sfr(np.log(mass / PIVOT), np.log(mh2)))
        return sfr, (1 - fraction) * gas / HELIUM, mh2

    def _gas(self, time: float) -> Floats:
        gas = np.asarray(self.history(time, self.s), float)
        if gas.shape not in ((), self.s.shape, self.shape):
            raise InputError(f"The history must return the shape of s, not {gas.shape}.")
        if not (gas.min() >= 0 and gas.max() < np.inf):
            gas, s = np.broadcast_arrays(gas, self.s)
            bad = ~(np.isfinite(gas) & (gas >= 0))
            raise InputError(
                f"The history gives a gas mass of {gas[bad][0]:.3g} at t = {time:.3g} Gyr for "
                f"s = {s[bad][0]:.3g}. Gas masses must be finite and cannot be negative."
            )
        return gas

    def _fraction(self, mass: Floats, time: float) -> Floats:
        fraction = self.relations.fraction(mass, time)
        if not fraction.min() > 0:
            fraction, mass = np.broadcast_arrays(fraction, mass)
            bad = ~(fraction > 0)
            raise InputError(
                f"The molecular fraction is {fraction[bad][0]:.3g} at M* = {mass[bad][0]:.3g} Msun "
                f"and t = {time:.3g} Gyr. There is no growing solution unless it is positive."
            )
        return fraction

    def _ln_sfr(self, ln_mass: Floats | float, ln_mh2: Floats | float) -> Floats:
        law = self.law
        return (1 - law.alpha) * (ln_mh2 - np.log(GYR)) - law.beta * ln_mass - np.log(law.t0)

    @np.errstate(all="ignore")  # whatever is not finite is reported
    def masses(self, *, tolerance: float, initial_mass: float = 0.0) -> Floats:
        """Return the stellar masses (time, track, draw)."""
        if not (1e-12 <= tolerance <= 0.1 and 0 <= initial_mass < np.inf):
            raise InputError("Give a tolerance in [1e-12, 0.1] and an initial mass of 0 or more.")
        self.power = self._power()
        self._rate = self._growth()
        # SciPy bounds the rms error of the components, which would let one track among many stray.
        rtol = max(tolerance * min(self.power.min(), 1) / np.sqrt(np.prod(self.shape)), 1e-13)
        end = self.time[-1]
        typical, reach = np.full((1, self.shape[1]), -5.0), np.zeros(self.shape)
        for time in np.linspace(0, end, 17)[1:]:
            reach = np.maximum(reach, end * self._rate(time, typical))
        atol = (max(1e-5 * rtol, 1e-14) * reach).ravel() + 1e-100
        state = np.broadcast_to((initial_mass / PIVOT) ** self.power, self.shape).ravel()
        # The clock is t^(1/3), which smooths the fractional powers of t at the start.
        wanted, found = np.cbrt(self.time), []
        for start, stop in pairwise(np.unique(np.cbrt(self._breaks()))):
            inside = wanted[(wanted > start) & (wanted <= stop)]
            options = {"rtol": rtol, "atol": atol, "first_step": min(stop - start, 0.1)}
            clock = np.union1d(inside, stop)
            states = self._integrate(state, start, clock, **options)
            found.append(states[np.searchsorted(clock, inside)])
            state = states[-1]
        v = np.maximum(np.concatenate(found), 0).reshape(-1, *self.shape)
        mass = PIVOT * v ** (1 / self.power)
        if not np.isfinite(mass).all():
            raise _failure(end, "the stellar mass overflows.")
        return mass

    def _power(self) -> Floats:
        """Return 1 − p, where SFR ∝ M*^p at fixed gas mass as M* goes to 0."""
        ln_mass = np.broadcast_to(_LN_FLOOR + np.array([[0.0], [1.0]]), (2, self.shape[1]))
        fraction = self._fraction(PIVOT * np.exp(ln_mass), self.time[0])
        p = np.diff(self._ln_sfr(ln_mass, np.log(fraction)), axis=0)[0]
        if not (growing := p < 1 - 1e-9).all():
            where = f" in {np.sum(~growing)} of {p.size} draws" if p.size > 1 else ""
            raise InputError(
                f"There is no growing solution from M* = 0{where}: at low mass the SFR goes as "
                f"M*^p with p = (γ − β)/(1 + α) = {p.max():.3g}, where f_H2 ∝ M*^γ. It needs p < 1."
            )
        return 1 - p

    def _breaks(self) -> Floats:
        """Return the times between which the history is smooth, as far as is known."""
        kinks = self.history.time if isinstance(self.history, GasTable) else np.zeros(1)
        return np.append(kinks[kinks < self.time[-1]], self.time[-1])

    def _growth(self) -> Callable[[float, Floats], Floats]:
        """Return dv/dt, per Gyr, as a function of time and ln(M*/1e10 Msun).

        Exponentials are the cost of a solve, so this works in logarithms. Only a user's own
        functions need their results checked at each call.
        """
        history, relations, law = self.history, self.relations, self.law
        steady = np.log(self._gas(self.time[-1]))
        family = history.ln_gas(self.s) if type(history) is Downsizing else None
        kept = (1 - relations.recycled) * GYR / PIVOT
        level = np.log(kept * self.power) + self._ln_sfr(0.0, 0.0)
        by_gas, by_mass = 1 - law.alpha, self.power - 1 - law.beta

        def rate(time: float, ln_mass: Floats) -> Floats:
            if family:
                ln_gas = family(time)
            else:
                ln_gas = steady if history is equilibrium else np.log(self._gas(time))
            if relations.molecular_fraction is None:
                ln_mh2 = ln_gas - np.log(1 + relations.neutral_to_molecular(ln_mass))
            else:
                ln_mh2 = ln_gas + np.log(self._fraction(PIVOT * np.exp(ln_mass), time))
            return np.exp(level + by_gas * ln_mh2 + by_mass * ln_mass)

        return rate

    def _derivative(self, clock: float, state: Floats) -> Floats:
        if clock == 0:
            return np.zeros_like(state)
        self.evaluations, self.reached = self.evaluations + 1, clock**3
        if self.evaluations > _MAX_EVALUATIONS:
            raise _failure(
                self.reached, f"it is unfinished after {_MAX_EVALUATIONS:,} evaluations."
            )
        ln_mass = np.fmax(np.log(state.reshape(self.shape)) / self.power, _LN_FLOOR)
        # A trial step may overshoot wildly; capped, it is rejected like any other.
        return 3 * clock**2 * self._rate(clock**3, np.minimum(ln_mass, 200)).ravel()

    def _integrate(self, state: Floats, start: float, clock: Floats, **options: Any) -> Floats:
        if not (self.history is equilibrium or isinstance(self.history, Downsizing | GasTable)):
            options["max_step"] = _RESOLUTION / (3 * clock[-1] ** 2)
        span = start, clock[-1]
        solution = solve_ivp(self._derivative, span, state, "DOP853", t_eval=clock, **options)
        if not solution.success:
            raise _failure(self.reached, solution.message)
        return solution.y.T


def _failure(time: float, reason: str) -> InputError:
    return InputError(
        f"The solve failed near t = {time:.3g} Gyr: {reason} Look there for a gas history or "
        "molecular fraction that diverges or is not smooth, or for runaway growth."
    )
