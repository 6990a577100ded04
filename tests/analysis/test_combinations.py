"""Synthetic fits in which any x, linear scales, splines and shared errors meet."""

import numpy as np
import pytest
from fabricated import about
from scipy import stats

import sfpymc as sf
from sfpymc import analysis
from sfpymc.catalog import Axis, ErrorCorrelation, Kind, Measurements, SharedError

SIZE = 200
WIDTH = 0.3
FLAT = {"lg_peak": [5.0], "lg_shape": [-2 * np.log10(np.log(10) * WIDTH)]}
LINE = FLAT | {"peak_slope": [0.0], "shape_slope": [0.0]}


def speeds(x, **more):
    values = np.random.default_rng(0).normal(5, WIDTH, (SIZE, 1))
    entries = Measurements(values, 0.1, Kind.DETECTED, False)
    return sf.Catalog(["V"], x, entries, units=["km/s"], scales=["linear"], **more)


def fit_of(catalog, values, **settings):
    truth = {name: np.array(value) for name, value in values.items()}
    return about(truth, sf.ModelSpec(**settings).for_catalog(catalog), catalog)


def test_with_no_x_a_simulation_borrows_the_shared_errors_of_all_galaxies():
    errors = np.linspace(0.01, 0.2, SIZE)
    fit = fit_of(speeds(None, shared_errors=[SharedError("tilt", errors, {"V": 1})]), FLAT)
    true = analysis.read_simulation(fit, {"V": np.linspace(4, 6, 4000)})
    borrowed = analysis.observe(fit, true, seed=1).shared_errors[0].error
    assert borrowed.mean() == pytest.approx(errors.mean(), abs=0.004)
    assert borrowed.std() == pytest.approx(errors.std(), abs=0.004)


def test_a_shared_error_on_a_linear_scale_is_converted_with_its_variable():
    fit = fit_of(speeds(None), FLAT)
    entries = Measurements([[5600.0]], 100.0, Kind.DETECTED, False)
    tilt = SharedError("tilt", 0.1, {"V": 2000})
    new = sf.Catalog(["V"], None, entries, units=["m/s"], scales=["linear"], shared_errors=[tilt])
    shrunk = 5 + 0.6 * WIDTH**2 / (WIDTH**2 + 0.1**2 + 0.2**2)
    assert analysis.predict(fit, new, draws=1).quantile("V", 0.5) == pytest.approx(
        shrunk, abs=0.005
    )


def test_a_variable_is_not_taken_for_an_x_of_nearly_its_name():
    fit = fit_of(speeds(np.linspace(1, 2, SIZE), axis=Axis("v")), LINE)
    true = analysis.mock(fit, 50, seed=1).true
    np.testing.assert_allclose(analysis.read_simulation(fit, true).x, true["x"])


def test_every_knot_has_its_row_where_x_is_far_from_zero():
    catalog = speeds(np.linspace(2460000, 2460003, SIZE), axis=Axis("JD"))
    knots = [2460000, 2460001.5, 2460003]
    fit = fit_of(catalog, LINE | {"peak_spline": [[0.0]]}, peak_spline=True, knots=knots)
    rows = analysis.summary(fit)["quantity"]
    assert rows[rows.str.startswith("lg_peak_at")].tolist() == [f"lg_peak_at[{x},V]" for x in knots]


def test_a_mock_keeps_asymmetric_errors_apart_from_correlated_ones():
    is_split = np.arange(SIZE) % 2 == 0
    values = np.random.default_rng(0).normal(5, WIDTH, (SIZE, 2))
    entries = Measurements(values, 0.1, Kind.DETECTED, False, asymmetry=0.3 * is_split[:, None])
    pair = ErrorCorrelation(("U", "V"), np.where(is_split, 0, 0.8))
    catalog = sf.Catalog(
        ["U", "V"], None, entries, scales=["linear"] * 2, error_correlations=[pair]
    )
    both = {name: 2 * value for name, value in FLAT.items()} | {"correlation": np.eye(2)}
    mock = analysis.mock(fit_of(catalog, both), 4000, seed=1)
    linked = mock.apparent.error_correlations[0].value > 0
    noise = mock.apparent.measurements.value - mock.true[["U", "V"]].to_numpy()
    assert np.corrcoef(noise[linked].T)[0, 1] == pytest.approx(0.8, abs=0.03)
    assert mock.apparent.measurements.asymmetry[~linked].any()


def test_a_distance_that_moves_any_x_and_a_linear_variable_has_the_closed_form():
    x = np.random.default_rng(1).normal(-21, 2, SIZE)
    distance = SharedError("distance", 0.1, {"mass": -5, "V": 2})
    axis = Axis("M", pivot=-21)
    catalog = speeds(x, lg_mass_error=np.full(SIZE, 0.3), axis=axis, shared_errors=[distance])
    prior = {"weights": [1], "means": [-21], "sds": [2]}
    spec = sf.ModelSpec(mass_errors=True, mass_prior=prior)
    found = sf.log_likelihood(catalog, LINE | {"peak_slope": [0.1]}, model=spec)
    of_x = 2**2 + 0.3**2 + 0.5**2
    between = 0.1 * 2**2 - 0.5 * 0.2
    of_v = (0.1 * 2) ** 2 + WIDTH**2 + 0.1**2 + 0.2**2
    given_x = stats.norm(5 + between / of_x * (x + 21), np.sqrt(of_v - between**2 / of_x))
    np.testing.assert_allclose(found, given_x.logpdf(catalog.measurements.value[:, 0]), atol=0.003)
