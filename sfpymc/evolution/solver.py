"""The initial value problem dM*/dt = (1 − R)·SFR, M*(0) = 0, for all tracks and draws at once.

Near M* = 0 the SFR goes as M*^p, so M* = 0 is a solution too. In v = (M*/1e10 Msun)^(1 − p) that
factor cancels: dv/dt is finite at v = 0, and a solver started there follows the growing solution.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import solve_ivp

from sfpymc._errors import InputError
from sfpymc._types import Floats, Ints
from sfpymc.catalog.conventions import HELIUM
from sfpymc.evolution.histories import Downsizing, GasTable, History, equilibrium
from sfpymc.evolution.relations import REFERENCE_MASS, YEARS_PER_GYR, Relations

MAX_VALUES = 20_000_000
"""The limit on times × tracks × draws, which keeps the results under a gigabyte."""
_MAX_EVALUATIONS = 200_000
# ln(M*/1e10 Msun) of a mass so small that it stands for M* = 0 in the logarithms.
_LN_ZERO_MASS = np.log(1e-30 / REFERENCE_MASS)
_MAX_STEP_GYR = 0.25  # the longest step through a history whose shape is unknown
_SEARCHED_LG_S = np.arange(5, 16.01, 0.125)  # the labels among which tracks are sought


@dataclass(frozen=True, eq=False, repr=False)
class Tracks:
    """The masses and SFRs of all tracks and draws, as `solve` returns them.

    Parameters
    ----------
    time : ndarray, shape (times,)
        Cosmic times in Gyr.
    s : ndarray, shape (tracks, draws)
        The tracks' labels.
    mass, sfr, mhi, mh2 : ndarray, shape (times, tracks, draws)
        M*, SFR, MHI and MH2, in Msun and Msun/yr. MHI is hydrogen alone; MH2 includes helium.

    Examples
    --------
    >>> from sfpymc.evolution import DepletionLaw, Relations, equilibrium, solve
    >>> law = DepletionLaw(1.0, alpha=0.0, beta=0.0)
    >>> relations = Relations(law, molecular_fraction=0.1)
    >>> tracks = solve(equilibrium, relations, s=[1e9, 1e10], time=[1, 5, 10])
    >>> tracks.take([1])
    <Tracks: 3 times × 1 tracks × 1 draws>
    """

    time: Floats
    s: Floats
    mass: Floats
    sfr: Floats
    mhi: Floats
    mh2: Floats

    @property
    def gas(self) -> Floats:
        """The total gas mass, 1.36·MHI + MH2, in Msun, shape (times, tracks, draws)."""
        return HELIUM * self.mhi + self.mh2

    @property
    def depletion_time(self) -> Floats:
        """MH2/SFR in Gyr, shape (times, tracks, draws); infinite where there is no gas."""
        infinite = np.full_like(self.sfr, np.inf)
        return np.divide(self.mh2 / YEARS_PER_GYR, self.sfr, out=infinite, where=self.sfr > 0)

    def take(self, tracks: Ints) -> "Tracks":
        """Return some of the tracks.

        Parameters
        ----------
        tracks : array_like of int, shape (n,)
            Their positions, from 0.

        Returns
        -------
        Tracks
            Those tracks, at all times and in all draws.
        """
        arrays = (x[:, tracks] for x in (self.mass, self.sfr, self.mhi, self.mh2))
        return Tracks(self.time, self.s[tracks], *arrays)

    def __repr__(self) -> str:
        return "<Tracks: {:,} times × {:,} tracks × {:,} draws>".format(*self.mass.shape)


def solve(
    history: History,
    relations: Relations,
    *,
    s: ArrayLike,
    time: ArrayLike,
    tolerance: float = 1e-7,
    initial_mass: float = 0.0,
) -> Tracks:
    """Solve for the stellar mass of every track and draw, in one system.

    Parameters
    ----------
    history : callable
        Returns the gas masses in Msun, given a time in Gyr and the labels (tracks, draws).
    relations : Relations
        The depletion law, the molecular fraction and the recycled fraction.
    s : array_like, shape (tracks,) or (tracks, draws)
        The tracks' labels.
    time : array_like, shape (times,)
        Rising cosmic times in Gyr at which the solution is wanted.
    tolerance : float, default 1e-7
        The relative error in M* that the solver allows each track in a step.
    initial_mass : float, default 0
        M* at t = 0, in Msun.

    Returns
    -------
    Tracks
        The stellar masses, SFRs and gas masses.

    Raises
    ------
    InputError
        If there is no growing solution, a gas mass is impossible, the solver fails, or
        times × tracks × draws exceeds 20 million.

    Examples
    --------
    With 1e9 Msun of molecular gas and a depletion time of 1 Gyr, 1e9 Msun form each Gyr.

    >>> from sfpymc.evolution import DepletionLaw, Relations, equilibrium, solve
    >>> law = DepletionLaw(1.0, alpha=0.0, beta=0.0)
    >>> relations = Relations(law, molecular_fraction=0.1)
    >>> tracks = solve(equilibrium, relations, s=[1e10], time=[1, 5])
    >>> (tracks.mass.ravel() / 1e9).round(3)
    array([1., 5.])
    """
    equation = _Equation(history, relations, s=s, time=time)
    mass = equation.masses(tolerance=tolerance, initial_mass=initial_mass)
    sfr, mhi, mh2 = np.empty((3, *mass.shape))
    for row, now in enumerate(equation.time):
        sfr[row], mhi[row], mh2[row] = equation.state(mass[row], now)
    labels = np.broadcast_to(equation.s, equation.shape)
    return Tracks(equation.time, labels, mass, sfr, mhi, mh2)


def spanning_labels(
    history: History, relations: Relations, *, time: Floats, span: tuple[float, float], step: float
) -> Floats:
    """Return labels (track, draw) whose tracks cover `span` in lg M* at every time.

    The tracks end about `step` dex apart, and a track ends at about the same mass in every draw,
    so that its band shows the uncertain history of a galaxy of that mass.
    """
    equation = _Equation(history, relations, s=10**_SEARCHED_LG_S, time=np.unique(time[[0, -1]]))
    mass = equation.masses(tolerance=1e-3)
    first, last = np.log10(np.maximum(mass[[0, -1]], 1.0)).transpose(0, 2, 1)
    rising = (np.diff(last) > -0.01).all()
    if not (rising and (last[:, 0] < span[0]).all() and (first[:, -1] > span[1]).all()):
        raise InputError(
            f"Labels s from 1e5 to 1e16 do not give stellar masses that rise through lg M* = "
            f"{span[0]:g} to {span[1]:g} at every redshift. Check the depletion law and the gas "
            "masses' unit, or give the labels: s=[...] in Python."
        )
    top = max(np.interp(span[1], early, late) for early, late in zip(first, last, strict=True))
    ends = step * np.arange(np.floor(span[0] / step), np.ceil(top / step) + 1)
    return 10 ** np.column_stack([np.interp(ends, late, _SEARCHED_LG_S) for late in last])


class _Equation:
    """The differential equation, with checks on what a user's functions return."""

    def __init__(
        self, history: History, relations: Relations, *, s: ArrayLike, time: ArrayLike
    ) -> None:
        self.history = history
        self.relations = relations
        self.law = relations.depletion.reciprocal()
        self.time = np.array(time, float, ndmin=1)
        labels = np.array(s, float, ndmin=1)
        steps = np.diff(self.time, prepend=0.0) if self.time.ndim == 1 else np.empty(0)
        if not (steps.size and np.isfinite(steps).all() and (steps > 0).all()):
            raise InputError("The times must be positive and rising, in Gyr.")
        if labels.ndim > 2 or not labels.size or not np.isfinite(labels).all():
            raise InputError("The labels s must be finite numbers: (track,) or (track, draw).")
        self.s = labels.reshape(len(labels), -1)
        draws = {self.s.shape[1], relations.draws}
        if isinstance(history, Downsizing):
            draws |= {np.size(x) for x in history.to_dict().values()}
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
        mass = np.where(mass > 0, mass, REFERENCE_MASS * np.exp(_LN_ZERO_MASS))
        gas = self._gas(time)
        fraction = self._fraction(mass, time)
        if fraction.max() > 1:
            at = mass[np.broadcast_to(fraction > 1, mass.shape)].min()
            raise InputError(
                f"The molecular fraction exceeds 1 at M* = {at:.3g} Msun, which makes the "
                "neutral gas mass negative. Cap it, as with np.minimum(fraction, 1)."
            )
        mh2 = fraction * gas
        sfr = np.exp(self._ln_sfr(np.log(mass / REFERENCE_MASS), np.log(mh2)))
        return sfr, (1 - fraction) * gas / HELIUM, mh2

    def _gas(self, time: float) -> Floats:
        """Return the history's gas masses in Msun, which must be finite and not negative."""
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
        """Return the molecular fraction, which must be positive."""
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
        """Return ln(SFR/(Msun/yr)) from ln(M*/1e10 Msun) and ln(MH2/Msun)."""
        law = self.law
        return (
            (1 - law.alpha) * (ln_mh2 - np.log(YEARS_PER_GYR)) - law.beta * ln_mass - np.log(law.t0)
        )

    @np.errstate(all="ignore")  # values that are not finite get their own error below
    def masses(self, *, tolerance: float, initial_mass: float = 0.0) -> Floats:
        """Return the stellar masses (time, track, draw)."""
        if not (1e-12 <= tolerance <= 0.1 and 0 <= initial_mass < np.inf):
            raise InputError("Give a tolerance in [1e-12, 0.1] and an initial mass of 0 or more.")
        self.power = self._power()
        self._rate = self._growth_rate()
        # SciPy bounds the rms error of the components, which would let one track among many stray.
        rtol = max(tolerance * min(self.power.min(), 1) / np.sqrt(np.prod(self.shape)), 1e-13)
        end = self.time[-1]
        # The absolute tolerance is scaled to the v that each track reaches at a typical rate.
        typical_ln_mass = np.full((1, self.shape[1]), -5.0)
        typical_state = np.zeros(self.shape)
        for time in np.linspace(0, end, 17)[1:]:
            typical_state = np.maximum(typical_state, end * self._rate(time, typical_ln_mass))
        atol = (max(1e-5 * rtol, 1e-14) * typical_state).ravel() + 1e-100
        state = np.broadcast_to((initial_mass / REFERENCE_MASS) ** self.power, self.shape).ravel()
        # The solver steps in t^(1/3), which smooths the fractional powers of t at the start.
        wanted = np.cbrt(self.time)
        found = []
        for start, stop in pairwise(np.unique(np.cbrt(self._smooth_intervals()))):
            inside = wanted[(wanted > start) & (wanted <= stop)]
            options = {"rtol": rtol, "atol": atol, "first_step": min(stop - start, 0.1)}
            root_time = np.union1d(inside, stop)
            states = self._integrate(state, start, root_time, **options)
            found.append(states[np.searchsorted(root_time, inside)])
            state = states[-1]
        v = np.maximum(np.concatenate(found), 0).reshape(-1, *self.shape)
        mass = REFERENCE_MASS * v ** (1 / self.power)
        if not np.isfinite(mass).all():
            raise _failure(end, "the stellar mass overflows.")
        return mass

    def _power(self) -> Floats:
        """Return 1 − p, where SFR ∝ M*^p at fixed gas mass as M* goes to 0."""
        ln_mass = np.broadcast_to(_LN_ZERO_MASS + np.array([[0.0], [1.0]]), (2, self.shape[1]))
        fraction = self._fraction(REFERENCE_MASS * np.exp(ln_mass), self.time[0])
        p = np.diff(self._ln_sfr(ln_mass, np.log(fraction)), axis=0)[0]
        growing = p < 1 - 1e-9
        if not growing.all():
            where = f" in {np.sum(~growing)} of {p.size} draws" if p.size > 1 else ""
            raise InputError(
                f"There is no growing solution from M* = 0{where}: at low mass the SFR goes as "
                f"M*^p with p = (γ − β)/(1 + α) = {p.max():.3g}, where f_H2 ∝ M*^γ. It needs p < 1."
            )
        return 1 - p

    def _smooth_intervals(self) -> Floats:
        """Return the times between which the history is smooth, as far as is known."""
        kinks = self.history.time if isinstance(self.history, GasTable) else np.zeros(1)
        return np.append(kinks[kinks < self.time[-1]], self.time[-1])

    def _growth_rate(self) -> Callable[[float, Floats], Floats]:
        """Return dv/dt, per Gyr, as a function of time and ln(M*/1e10 Msun).

        Exponentials take most of the time of a solve, so this works in logarithms. Only a
        user's own functions need their results checked at each call.
        """
        history = self.history
        relations = self.relations
        law = self.law
        ln_steady_gas = np.log(self._gas(self.time[-1]))
        ln_downsizing = history.ln_gas(self.s) if type(history) is Downsizing else None
        retained = (1 - relations.recycled) * YEARS_PER_GYR / REFERENCE_MASS
        level = np.log(retained * self.power) + self._ln_sfr(0.0, 0.0)
        gas_exponent = 1 - law.alpha
        mass_exponent = self.power - 1 - law.beta

        def rate(time: float, ln_mass: Floats) -> Floats:
            if ln_downsizing:
                ln_gas = ln_downsizing(time)
            elif history is equilibrium:
                ln_gas = ln_steady_gas
            else:
                ln_gas = np.log(self._gas(time))
            if relations.molecular_fraction is None:
                ln_mh2 = ln_gas - np.log(1 + relations.neutral_to_molecular(ln_mass))
            else:
                ln_mh2 = ln_gas + np.log(self._fraction(REFERENCE_MASS * np.exp(ln_mass), time))
            return np.exp(level + gas_exponent * ln_mh2 + mass_exponent * ln_mass)

        return rate

    def _derivative(self, root_time: float, state: Floats) -> Floats:
        """Return the derivative of v with respect to t^(1/3), as a flat array."""
        if root_time == 0:
            return np.zeros_like(state)
        self.evaluations = self.evaluations + 1
        self.reached = root_time**3
        if self.evaluations > _MAX_EVALUATIONS:
            raise _failure(
                self.reached, f"it is unfinished after {_MAX_EVALUATIONS:,} evaluations."
            )
        ln_mass = np.fmax(np.log(state.reshape(self.shape)) / self.power, _LN_ZERO_MASS)
        # A trial step may overshoot. The cap keeps its rate finite, so that SciPy rejects it.
        return 3 * root_time**2 * self._rate(root_time**3, np.minimum(ln_mass, 200)).ravel()

    def _integrate(self, state: Floats, start: float, root_time: Floats, **options: Any) -> Floats:
        """Return v at each of the wanted values of t^(1/3), from `state` at `start`."""
        if not (self.history is equilibrium or isinstance(self.history, Downsizing | GasTable)):
            options["max_step"] = _MAX_STEP_GYR / (3 * root_time[-1] ** 2)
        span = start, root_time[-1]
        solution = solve_ivp(self._derivative, span, state, "DOP853", t_eval=root_time, **options)
        if not solution.success:
            raise _failure(self.reached, solution.message)
        return solution.y.T


def _failure(time: float, reason: str) -> InputError:
    """Return the error for a solve that stopped at this cosmic time."""
    return InputError(
        f"The solve failed near t = {time:.3g} Gyr: {reason} Look there for a gas history or "
        "molecular fraction that diverges or is not smooth, or for runaway growth."
    )
