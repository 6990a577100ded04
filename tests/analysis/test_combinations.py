"""Synthetic fits in which any x, linear scales, splines and shared errors meet."""

import numpy as np
import pytest
from fabricated import about

import sfpymc as sf
from sfpymc import analysis
from sfpymc.catalog import Axis, Kind, Measurements, SharedError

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
