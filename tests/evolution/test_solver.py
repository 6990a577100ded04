import numpy as np
import pytest
from scipy.integrate import quad, simpson, solve_ivp

from sfpymc import InputError
from sfpymc.evolution import (
    DepletionLaw,
    Downsizing,
    Line,
    ReciprocalLaw,
    Relations,
    equilibrium,
    evolve,
    solve,
    solver,
)

TIME = np.array([0.9, 3.0, 8.0, 13.8])
S = np.geomspace(1e9, 1e11, 5)
DOWNSIZING = Downsizing(5.0, 2.0, index=1.0)


def power_fraction(gamma):
    return lambda mass, time: 0.01 * (mass / 1e10) ** gamma


def closed_form(t0, alpha, beta, gamma, recycled=0.0):
    """M* and SFR (time, track, draw) for a constant gas mass and `power_fraction`."""
    p, time = (gamma - beta) / (1 + alpha), TIME[:, None, None]
    pace = (0.01 * S[:, None] / 1e9 / t0) ** (1 / (1 + alpha))
    mass = 1e10 * ((1 - p) * (1 - recycled) * pace * time / 10) ** (1 / (1 - p))
    return mass, mass / ((1 - p) * (1 - recycled) * time * 1e9)


@pytest.mark.parametrize(
    ("alpha", "beta", "gamma", "recycled"),
    [(-0.24, 0.28, 0.36, 0), (-0.5, 0.6, 0, 0.4), (0.2, -0.3, 0.5, 0), (0, 0, 0.9, 0.2)],
)
def test_closed_form(alpha, beta, gamma, recycled):
    law = DepletionLaw(0.8, alpha=alpha, beta=beta)
    relations = Relations(law, molecular_fraction=power_fraction(gamma), recycled=recycled)
    tracks = solve(equilibrium, relations, s=S, time=TIME)
    mass, sfr = closed_form(0.8, alpha, beta, gamma, recycled)
    np.testing.assert_allclose(tracks.mass, mass, rtol=1e-6)
    np.testing.assert_allclose(tracks.sfr, sfr, rtol=1e-6)
    expected = 0.8 * (mass / 1e10) ** beta * sfr**alpha
    np.testing.assert_allclose(tracks.depletion_time, expected, rtol=1e-6)
    np.testing.assert_allclose(tracks.gas / S[:, None], 1)


def test_closed_form_in_every_draw():
    t0, alpha, beta = np.random.default_rng(0).uniform([0.5, -0.5, 0], [2, 0.2, 0.6], (100, 3)).T
    law = DepletionLaw(t0, alpha=alpha, beta=beta)
    relations = Relations(law, molecular_fraction=power_fraction(0.3))
    tracks = solve(equilibrium, relations, s=S, time=TIME)
    np.testing.assert_allclose(tracks.mass, closed_form(t0, alpha, beta, 0.3)[0], rtol=1e-6)


def test_constant_gas_gives_a_slope_of_one(relations):
    slopes = evolve(
        "equilibrium", relations.replace(molecular_fraction=power_fraction(0.36))
    ).slopes()
    np.testing.assert_allclose(slopes["sfs_slope"], 1, atol=1e-6)
    np.testing.assert_allclose(slopes["mgs_slope"], 0.28 + 0.76, atol=1e-6)


@pytest.mark.parametrize("history", [equilibrium, DOWNSIZING])
def test_the_start_does_not_matter(relations, history):
    """A start at 0, a tiny seed, and a plain solve for ln M* from a seed all agree."""
    tracks = solve(history, relations, s=S, time=TIME)
    seeded = solve(history, relations, s=S, time=TIME, initial_mass=1e-5)
    np.testing.assert_allclose(seeded.mass, tracks.mass, rtol=1e-6)

    def rate(ln_time, ln_mass):
        time, m = np.exp(ln_time), np.exp(ln_mass) / 1e10
        mgs, ngs = 10**8.75 * m**0.69, 10**9.5 * m**0.33
        mh2 = mgs / (mgs + 1.36 * ngs) * history(time, S)
        return time * 1e9 * (mh2 / (0.8e9 * m**0.28)) ** (1 / 0.76) / (1e10 * m)

    span, start = np.log([1e-12, TIME[-1]]), np.full(len(S), np.log(1e-5))
    plain = solve_ivp(rate, span, start, "LSODA", np.log(TIME), rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(tracks.mass[..., 0], np.exp(plain.y.T), rtol=1e-6)


def test_both_forms_of_the_law_agree(relations):
    law = ReciprocalLaw(0.8 ** (1 / 0.76), alpha=-0.24 / 0.76, beta=0.28 / 0.76)
    one = solve(DOWNSIZING, relations, s=S, time=TIME)
    other = solve(DOWNSIZING, relations.replace(depletion=law), s=S, time=TIME)
    np.testing.assert_allclose(other.mass, one.mass, rtol=1e-9)
    m, time = one.mass / 1e10, one.depletion_time
    np.testing.assert_allclose(time, 0.8 * m**0.28 * one.sfr**-0.24)
    np.testing.assert_allclose(1 / time, m**-law.beta * (one.mh2 / 1e9) ** -law.alpha / law.t0)


@pytest.mark.parametrize("recycled", [0, 0.4])
def test_mass_is_the_integral_of_the_sfr(relations, recycled):
    time = np.geomspace(1e-3, 13.8, 1001)
    tracks = solve(DOWNSIZING, relations.replace(recycled=recycled), s=S, time=time)
    formed = simpson(tracks.sfr, x=time * 1e9, axis=0)
    np.testing.assert_allclose(tracks.mass[-1], (1 - recycled) * formed, rtol=1e-6)


@pytest.mark.parametrize(
    "shape",
    [
        lambda t: float(t > 2),  # a late and sudden start
        lambda t: float(t < 5),  # quenching
        lambda t: 1 + 50 * np.exp(-(((t - 11) / 0.03) ** 2)),  # a short burst
        lambda t: t**-0.3,
    ],
)
def test_one_awkward_track_among_many(shape):
    relations = Relations(DepletionLaw(1.0, alpha=0, beta=0.5), molecular_fraction=0.1)
    s = np.full(400, 1e10)
    s[0] = 2e10
    tracks = solve(lambda t, s: np.where(s > 1e10, shape(t), 1) * s, relations, s=s, time=TIME)
    kinks = [2, 5, 10.8, 11, 11.2]
    supply = np.array([quad(shape, 0, t, points=[k for k in kinks if k < t])[0] for t in TIME])
    np.testing.assert_allclose(tracks.mass[:, 0, 0], 1e10 * (0.3 * supply) ** (2 / 3), rtol=1e-6)
    assert not np.isnan(tracks.depletion_time).any()


def test_a_fraction_that_depends_on_time():
    law = DepletionLaw(1.0, alpha=0, beta=0)
    relations = Relations(law, molecular_fraction=lambda mass, time: 1 / (1 + time))
    tracks = solve(equilibrium, relations, s=S, time=TIME)
    np.testing.assert_allclose(tracks.mass[..., 0], np.outer(np.log1p(TIME), S), rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "history", "message"),
    [
        ({"depletion": DepletionLaw(1, alpha=-0.5, beta=-0.2)}, equilibrium, "no growing.*1.12"),
        ({"depletion": DepletionLaw(1, alpha=0, beta=[0, -1])}, equilibrium, "1 of 2 draws"),
        ({"molecular_fraction": lambda m, t: 0.1 * (m > 1e7)}, equilibrium, "no growing"),
        ({"molecular_fraction": lambda m, t: (m / 1e9) ** 0.3}, equilibrium, "exceeds 1"),
        ({}, lambda t, s: s * (1 - t / 10), "cannot be negative"),
        ({}, lambda t, s: s * np.sqrt(5 - t), "gas mass of nan"),
        ({}, lambda t, s: s.ravel(), "shape of s"),
        ({}, lambda t, s: s / (t - 7.01) ** 2, "solve failed near t = 7.01"),
    ],
)
def test_impossible_models_are_refused(relations, changes, history, message, monkeypatch):
    monkeypatch.setattr(solver, "_MAX_EVALUATIONS", 5000)
    with pytest.raises(InputError, match=message):
        solve(history, relations.replace(**changes), s=S, time=TIME)


def test_a_jump_too_large_to_step_over_is_a_failed_solve(relations):
    with pytest.raises(InputError, match=r"solve failed near t = 7 Gyr: Required step"):
        solve(lambda t, s: s * (1e30 if 7 < t < 7.5 else 1), relations, s=S, time=TIME)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda r: DepletionLaw(1, alpha=-1, beta=0), "no growing"),
        (lambda r: ReciprocalLaw(1, alpha=1, beta=0), "no growing"),
        (lambda r: DepletionLaw(8e8, alpha=0, beta=0), "in Gyr"),
        (lambda r: Line(np.nan, 1), "finite"),
        (lambda r: Relations(r.depletion), "Give a molecular fraction"),
        (lambda r: r.replace(recycled=1), "recycled"),
        (lambda r: r.replace(molecular_fraction=20), "must lie in"),
        (lambda r: r.replace(sfs=Line([0, 1], [1, 1, 1])), "numbers of draws"),
        (lambda r: solve(equilibrium, r, s=S, time=TIME[::-1]), "rising"),
        (lambda r: solve(equilibrium, r, s=np.ones(10**4), time=np.arange(1, 10**4)), "limit"),
    ],
)
def test_bad_settings_are_refused(relations, make, message):
    with pytest.raises(InputError, match=message):
        make(relations)
