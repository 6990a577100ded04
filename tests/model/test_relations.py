"""Covariates of every kind, redshifts and splines, against data and curves made with NumPy."""

import json
import re

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.special import expit

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.model import Predictors, population
from sfpymc.model.mode import find_modes
from sfpymc.model.spec import saved_spec

PLAIN = {"lognormal": True, "outliers": False, "zeros": "none"}
LINE = {"lg_peak": [0.1], "peak_slope": [0.7], "lg_shape": [0.4], "shape_slope": [-0.1]}


def survey(lg_mass, true, rng, *, limit, mass_error=None, **columns):
    """A synthetic survey of one variable, with Gaussian errors of a third of its `limit`."""
    seen = true + limit / 3 * rng.standard_normal(len(true))
    kind = np.where(seen < limit, Kind.UPPER_LIMIT, Kind.DETECTED)[:, None]
    value = np.maximum(seen, limit)[:, None]
    data = Measurements(value, np.full(value.shape, limit / 3), kind, False)
    return sf.Catalog(("SFR",), lg_mass, data, mass_error, columns)


def quick_fit(catalog, **settings):
    spec = sf.ModelSpec(**settings).for_catalog(catalog)
    return spec, find_modes(catalog, spec)[0].draws(400)


def assert_recovered(draws, truth):
    """Each true value is within 3.5 standard deviations, and each effect is detected."""
    for name, true in truth.items():
        sd = draws[name].std(axis=0)
        assert (abs(draws[name][0] - true) < 3.5 * sd).all(), name
        assert not name.startswith("covariate") or (abs(true) > 3 * sd).all(), name


def test_one_fit_spans_redshift():
    rng = np.random.default_rng(1)
    x, z = rng.uniform(-1, 1, 4000), rng.uniform(0, 3, 4000)
    r = np.log10(1 + z)
    lg_sfr = 2.8 * r + (0.6 + 0.5 * r) * x
    lg_shape = 0.6 - 0.7 * r
    main = lg_sfr + 10 ** (-lg_shape / 2) / np.log(10) * rng.standard_normal(4000)
    low = lg_sfr - (1.4 + 0.9 * r) + 0.3 * rng.standard_normal(4000)
    is_low = rng.random(4000) < expit(-0.3 + 1.2 * x - 3 * r)
    catalog = survey(10 + x, 10 ** np.where(is_low, low, main), rng, limit=0.02, z=z)
    affects = ["peak", "slope", "scatter", "quiescent", "gap"]
    redshift = {"name": "z", "redshift": True, "reference": 0, "affects": affects}
    _, draws = quick_fit(catalog, **PLAIN, quiescent=True, covariates=[redshift])
    truth = {
        "lg_peak": 0.0,
        "peak_slope": 0.6,
        "quiescent_logit": -0.3,
        "covariate_slope": 2.8,
        "covariate_tilt": 0.5,
        "covariate_shape_slope": -0.7,
        "covariate_quiescent_slope": -3.0,
        "covariate_gap_slope": 0.9,
    }
    assert_recovered(draws, truth)


def test_each_covariate_has_its_own_effects():
    rng = np.random.default_rng(2)
    x, density, size = rng.uniform(-1, 1.5, 4000), *rng.normal([[5], [0]], [[2], [1]], (2, 4000))
    knee = 0.3 + 0.25 * size
    peak = (1 + 10**knee) / (1 + 10 ** (knee - x))
    true = rng.gamma(4, peak / 4) * (rng.random(4000) > expit(-1.5 + 0.4 * (density - 5)))
    catalog = survey(10 + x, true, rng, limit=0.01, density=density, size=size)
    covariates = [
        {"name": "density", "reference": 5, "affects": ["zeros"]},
        {"name": "size", "reference": 0, "affects": ["bend"]},
    ]
    spec, draws = quick_fit(catalog, outliers=False, bending=True, covariates=covariates)
    assert "covariate_slope" not in draws
    assert spec.labels()["bend_covariate"] == ("size",)
    truth = {"covariate_zero_slope": 0.4, "covariate_bend_slope": 0.25, "lg_bend_mass": 10.3}
    assert_recovered(draws, truth)


def test_covariates_add_to_the_groups_own_values():
    catalog = sf.synthetic_survey(12).with_variables(["SFR"])
    z = {"name": "z", "reference": 0, "affects": ["peak", "slope"]}
    spec = sf.ModelSpec(**PLAIN, covariates=[z], group="environment").for_catalog(catalog)
    values = LINE | {"covariate_slope": [[2.0]], "covariate_tilt": [[5.0]]}
    values |= {"group_lg_peak": [[0.0], [1.0], [2.0]], "group_peak_slope": [[0.0], [0.1], [0.2]]}
    galaxies = Predictors.of(catalog, spec)
    group, z = galaxies.group, catalog.columns["z"]
    expected = group + 2 * z + (0.1 * group + 5 * z) * (catalog.lg_mass - 10)
    np.testing.assert_allclose(population(spec, values, galaxies).lg_peak[:, 0], expected)


@pytest.mark.parametrize("knots", [(9.0, 9.3, 10.2, 10.4, 11.5), (7.0, 8.0, 9.0), (10.5, 11, 11.2)])
def test_a_spline_is_scipys_natural_one_and_keeps_the_line_at_the_pivot(knots):
    spec = sf.ModelSpec(variables=["SFR"], **PLAIN, peak_spline=True, knots=knots)
    changes = np.random.default_rng(0).normal(size=(len(knots) - 2, 1))

    def curve(lg_mass):
        values = LINE | {"peak_spline": changes}
        return population(spec, values, Predictors(np.array(lg_mass))).lg_peak[:, 0]

    natural = CubicSpline(knots, curve(knots), bc_type="natural")
    inside = np.linspace(knots[0], knots[-1], 50)
    np.testing.assert_allclose(curve(inside), natural(inside), atol=1e-10)
    for end, step in ((knots[0], -3), (knots[-1], 3)):
        assert curve([end + step]) == pytest.approx(natural(end) + step * natural(end, 1))
    assert natural(knots[-1], 1) - natural(knots[0], 1) == pytest.approx(changes.sum())
    below, at, above = curve([10 - 1e-5, 10, 10 + 1e-5])
    assert (at, (above - below) / 2e-5) == pytest.approx((0.1, 0.7))


@pytest.mark.parametrize("mass_error", [0.0, 0.1])
def test_splines_recover_curves_that_are_no_splines(mass_error):
    def peak(x):
        return 0.6 * x - 0.25 * np.logaddexp(0, 3 * (x - 0.3)) + 0.1 * np.sin(2 * x)

    def lg_shape(x):
        return 0.6 - 0.5 * np.exp(-(x**2))

    rng = np.random.default_rng(3)
    measured = rng.uniform(-1.5, 1.5, 2500)
    x = measured + mass_error * rng.standard_normal(2500)
    true = rng.gamma(10 ** lg_shape(x), 10 ** (peak(x) - lg_shape(x)))
    catalog = survey(10 + measured, true, rng, limit=0.05, mass_error=np.full(2500, mass_error))
    spec, draws = quick_fit(
        catalog,
        outliers=False,
        zeros="none",
        peak_spline=True,
        scatter_spline=True,
        mass_errors=mass_error > 0,
        mass_prior="flat",
    )
    grid = np.linspace(-1.4, 1.4, 9)
    found = population(spec, draws, Predictors(10 + grid))
    curves = {"peak": found.lg_peak[..., 0], "shape": found.lg_shape[..., 0]}
    assert_recovered(curves, {"peak": peak(grid), "shape": lg_shape(grid)})
    assert curves["peak"].std(axis=0).max() < 0.04


def test_the_splines_prior_does_not_depend_on_the_number_of_knots():
    catalog = sf.synthetic_survey(50)
    for count in (4, 20):
        spec = sf.ModelSpec(peak_spline=["SFR"], knots=np.linspace(9, 11, count))
        priors = [e.prior for e in spec.element_priors(catalog) if e.name == "peak_spline"]
        span = 2 - 2 / (count - 1)
        assert sum(prior.sigma**2 for prior in priors) == pytest.approx(0.5**2 * span)


def test_knots_and_references_are_saved_and_then_serve_any_catalogue():
    z = {"name": "z", "redshift": True, "affects": ["scatter"]}
    spec = sf.ModelSpec(scatter_spline=["MHI"], knots=4, covariates=[z])
    spec = spec.for_catalog(sf.synthetic_survey(300))
    assert spec.knots == pytest.approx([9, 9.67, 10.33, 11], abs=0.03)
    assert spec.covariates[0].reference == pytest.approx(0.03, abs=0.003)
    loaded = saved_spec(spec.model_dump_json())
    assert loaded == spec == loaded.for_catalog(sf.synthetic_survey(20, seed=5))
    assert json.loads(spec.model_dump_json())["knots"] == list(spec.knots)
    assert spec.replace(scatter_spline=False).knots == sf.ModelSpec().knots


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"covariates": [{"name": "z", "affects": ["gap"]}]}, "Set quiescent = true"),
        ({"covariates": [{"name": "z", "affects": ["bend"]}]}, "Set bending = true"),
        ({"covariates": [{"name": "z", "affects": ["zeros"]}], "zeros": "none"}, "Set zeros ="),
        ({"covariates": [{"name": "z", "affects": ["width"]}]}, "should be 'peak', 'slope'"),
        ({"covariates": [{"name": "z", "affects": []}]}, "at least 1 item"),
        ({"covariates": [{"name": "cz", "redshift": True}]}, "column 'cz': a redshift lies"),
        ({"covariates": [{"name": "z", "redshift": True, "reference": -1}]}, "is a redshift"),
        ({"peak_spline": ["MHI"]}, "peak_spline names 'MHI'"),
        ({"knots": 5}, "set peak_spline or scatter_spline"),
        ({"peak_spline": True, "knots": 2}, "3 to 20 knots, not 2"),
        ({"peak_spline": True, "knots": 5.5}, "give the number of knots"),
        ({"peak_spline": True, "knots": [9, 11, 10]}, "places that rise"),
        ({"peak_spline": True, "knots": [1e9, 1e10, 1e11]}, "values of lg M*"),
    ],
)
def test_mistakes_are_named(settings, message):
    rng = np.random.default_rng(0)
    z = rng.uniform(0, 0.1, 9)
    catalog = survey(rng.uniform(9, 11, 9), np.ones(9), rng, limit=0.1, z=z, cz=3e5 * z)
    with pytest.raises(sf.InputError, match=re.escape(message)):
        sf.ModelSpec(**settings).for_catalog(catalog)
