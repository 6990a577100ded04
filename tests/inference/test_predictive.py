"""ArviZ's predictive plots pass a right model and fail a wrong one, despite limits and gaps."""

from dataclasses import replace

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from fabricated import about
from scipy import stats

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements, Selection
from sfpymc.inference.result import completed

SPEC = sf.ModelSpec(lognormal=True, outliers=False, zeros="none")
TRUTH = {
    "lg_peak": np.array([9.0]),
    "peak_slope": np.array([0.6]),
    "lg_shape": np.array([-2 * np.log10(0.4 * np.log(10))]),  # 0.4 dex
    "shape_slope": np.array([0.0]),
}


def survey(size, kind="limits"):
    """Synthetic galaxies made with NumPy alone, of which about 40% lie below their threshold."""
    rng = np.random.default_rng(2)
    lg_mass = rng.uniform(9, 11, size)
    threshold = 10 ** rng.normal(8.9 + 0.4 * (lg_mass - 10), 0.2)
    value = 10 ** rng.normal(9 + 0.6 * (lg_mass - 10), 0.4) + rng.normal(0, threshold / 5)
    kinds = np.where(value < threshold, Kind.UPPER_LIMIT, Kind.DETECTED)
    if kind == "limits":
        kinds[rng.random(size) < 0.2] = Kind.MISSING
    value = np.where(kinds == Kind.MISSING, np.nan, np.maximum(value, threshold))
    data = Measurements(value[:, None], (value * 0 + threshold / 5)[:, None], kinds[:, None], False)
    catalog = sf.Catalog(("MHI",), lg_mass, data)
    if kind == "limits":
        return catalog
    rows = np.flatnonzero(kinds == Kind.DETECTED)
    return replace(catalog.subset(rows), selection=Selection(threshold[rows, None]))


def fit_of(catalog, draws=200, **changes):
    fit = about(TRUTH | changes, SPEC.for_catalog(catalog), catalog, 0.005, draws)
    coords = {"chain": [0, 1], "draw": np.arange(draws // 2)}
    scores = np.random.default_rng(0).normal(0, 0.05, (2, draws // 2, len(catalog)))
    fit.tree["posterior"] = fit.posterior.assign_coords(coords)
    fit.tree["log_likelihood"] = xr.Dataset({"measurements": ((*coords, "galaxy"), scores)}, coords)
    return completed(fit)


def p_values(fit, name="lg_MHI"):
    """The p-values that the PITs are uniform, and that data and replicates have one histogram."""
    data = fit["observed_data"][name].values
    replicates = fit["posterior_predictive"][name].values.reshape(-1, len(data))
    ties = np.random.default_rng(0).random(len(data)) * (replicates == data).mean(axis=0)
    pits = (replicates < data).mean(axis=0) + ties
    return stats.kstest(pits, "uniform").pvalue, stats.ks_2samp(data, replicates.ravel()).pvalue


@pytest.mark.parametrize("kind", ["limits", "selected"])
def test_replicates_match_the_data_only_under_the_right_model(kind):
    catalog = survey(3000, kind)
    assert min(p_values(fit_of(catalog))) > 0.01
    assert max(p_values(fit_of(catalog, lg_peak=np.array([9.3])))) < 1e-3


def test_detections_get_thresholds_like_the_surveys():
    fit = fit_of(survey(2000))
    data = fit["observed_data"]["lg_MHI"].values
    replicates = fit["posterior_predictive"]["lg_MHI"].values
    levels = [0.02, 0.1, 0.25]
    np.testing.assert_allclose(
        np.quantile(replicates, levels), np.quantile(data, levels), atol=0.03
    )


def test_weights_set_the_chance_of_a_galaxy():
    catalog = survey(3000)
    fit = fit_of(replace(catalog, weights=np.where(catalog.x > 10, 3.0, 1.0)))
    rows = fit["observed_data"]["lg_MHI_galaxy"].values
    assert np.mean(catalog.x[rows] > 10) == pytest.approx(0.75, abs=0.03)


def test_the_group_does_not_grow_with_the_catalogue():
    fit = fit_of(survey(30_000), draws=100)
    assert fit["posterior_predictive"].nbytes < 1e6


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_arviz_draws_a_saved_fit(tmp_path):
    fit = fit_of(survey(100))
    fit.save(tmp_path / "posterior.nc")
    with az.from_netcdf(tmp_path / "posterior.nc") as tree:
        for plot in (az.plot_ppc_dist, az.plot_ppc_pit, az.plot_loo_pit):
            assert plot(tree).get_viz("figure").axes[0].get_title() == "lg_MHI"
        figure = az.plot_pair(tree, var_names=["peak_slope", "scatter_up"]).get_viz("figure")
        assert len(figure.axes) >= 3
        assert az.loo(tree).n_data_points == 100
        np.testing.assert_array_equal(tree["observed_data"]["kind"], fit.catalog.measurements.kind)
    plt.close("all")


def test_a_regression_replicates_y_given_the_measured_predictors():
    rng = np.random.default_rng(3)
    true_x = rng.normal(size=(1500, 2)) @ [[1, 0.5], [0, 1]]
    errors = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 1500)
    x = true_x + 0.5 * np.column_stack([errors[:, 0], rng.normal(size=1500)])
    y = 1 + true_x @ [2, -1] + rng.normal(0, 0.3, 1500) + 0.8 * errors[:, 1]
    x[::10, 1] = np.nan
    settings = {"heavy_tails": False, "changing_scatter": False, "seed": 1, "draws": 400}
    fit = sf.regress(
        x,
        np.maximum(y, 0),
        x_error=0.5,
        y_error=0.8,
        y_upper=y < 0,
        error_correlation=[0.6, 0],
        **settings,
    )
    assert min(p_values(fit, "measured_y")) > 0.01
    # The replicates follow each point's predictors, and not only the histogram of y.
    means = fit["posterior_predictive"]["measured_y"].mean(("chain", "draw"))
    assert np.corrcoef(means, fit["observed_data"]["measured_y"])[0, 1] > 0.75


@pytest.mark.filterwarnings("error::xarray.SerializationWarning")
def test_a_name_with_a_space_is_saved_as_arviz_needs_it(tmp_path):
    rng = np.random.default_rng(1)
    x = rng.normal(size=60)
    settings = {"heavy_tails": False, "changing_scatter": False, "seed": 1}
    catalog = sf.regress(x, 2 * x + rng.normal(size=60), **settings).catalog
    catalog = replace(catalog, variables=("lg x", "lg y"))
    sf.regress("lg x", "lg y", catalog=catalog, **settings).save(tmp_path / "fit.nc")
    tree = az.from_netcdf(tmp_path / "fit.nc")
    assert list(tree["posterior_predictive"].data_vars) == ["measured_lg_y"]
    assert az.loo(tree).n_data_points == 60
