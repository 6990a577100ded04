"""`regress` against closed forms, SciPy and known parameters. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import logsumexp

import sfpymc as sf
from sfpymc.catalog.points import Coordinate, points_catalog
from sfpymc.inference.approximation import Gaussian
from sfpymc.inference.independence import Independence
from sfpymc.inference.regression.posterior import Posterior
from sfpymc.model.regression import Frame, RegressionModel, RegressionSpec
from sfpymc.plots import regression as figures
from sfpymc.plots.report import write_report

PLAIN = {"heavy_tails": False, "changing_scatter": False, "seed": 1}
ERRORS = {"x_error": 0.5, "y_error": 0.2}


def points(n, seed=0, *, scatter=0.5):
    """True and measured values about y = 1 + 2x, with a skewed x and the `ERRORS`."""
    rng = np.random.default_rng(seed)
    true_x = rng.gamma(2.0, 0.7, n) - 1.4
    true_y = 1 + 2 * true_x + scatter * rng.normal(size=n)
    x = true_x + ERRORS["x_error"] * rng.normal(size=n)
    return true_x, true_y, x, true_y + ERRORS["y_error"] * rng.normal(size=n)


def assert_recovered(result, **truth):
    assert result.converged
    for name, true in truth.items():
        draws = result.draws()[name]
        assert np.all(abs(draws.mean(axis=0) - true) < 3.3 * draws.std(axis=0)), name


@pytest.fixture(scope="module")
def censored():
    _, _, x, y = points(400)
    return sf.regress(
        pd.Series(x, name="lg $σ <b>"),
        pd.Series(np.maximum(y, 0.5), name="lg M"),
        y_upper=y < 0.5,
        **ERRORS,
        inverse=True,
        orthogonal=True,
        seed=1,
    )


def every_kind_of_entry():
    """Points with correlated errors, and with every pair of detection, limit and gap."""
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(2, 32))
    x_kind, y_kind = np.divmod(np.arange(32) % 16, 4)
    catalog = points_catalog(
        Coordinate(
            "x", np.where(x_kind, x, np.nan), rng.uniform(0.1, 0.5, 32), x_kind == 2, x_kind == 3
        ),
        Coordinate(
            "y", np.where(y_kind, y, np.nan), rng.uniform(0.1, 0.5, 32), y_kind == 2, y_kind == 3
        ),
        rng.uniform(-0.9, 0.9, 32),
    )
    spec = RegressionSpec(predictors="mixture", heavy_tails=True, changing_scatter=True)
    posterior = Posterior(RegressionModel(spec, Frame.of(catalog)), catalog)
    near = rng.normal(0, 0.2, (50, posterior.model.size))
    posterior.prepare(near)
    return posterior, near[0]


def plain_likelihood(mean, covariance, value, kind):
    """The likelihood of one point under a bivariate Gaussian that includes its errors."""
    side = np.where(kind == 3, -1, 1)
    mean, value, covariance = side * mean, side * value, covariance * np.outer(side, side)
    known = np.flatnonzero(kind)
    sd = np.sqrt(np.diag(covariance))
    if len(known) < 2:
        each = [
            (stats.norm.pdf if kind[k] == 1 else stats.norm.cdf)(value[k], mean[k], sd[k])
            for k in known
        ]
        return np.prod(each)
    if (kind == 1).all():
        return stats.multivariate_normal(mean, covariance).pdf(value)
    j, k = (0, 1) if kind[0] == 1 else (1, 0)
    slope = covariance[0, 1] / sd[j] ** 2
    rest = np.sqrt(sd[k] ** 2 - slope * covariance[0, 1])

    def density(t):
        below = stats.norm.cdf(value[k], mean[k] + slope * (t - mean[j]), rest)
        return stats.norm.pdf(t, mean[j], sd[j]) * below

    if kind[j] == 1:
        return density(value[j])
    return integrate.fixed_quad(density, min(mean[j], value[j]) - 8 * sd[j], value[j], n=100)[0]


def test_the_likelihood_is_that_of_a_plain_mixture_of_gaussians():
    posterior, w = every_kind_of_entry()
    components = posterior.model.components(w[None])
    weight, mean, covariance, scatter_variance, _ = (each[0] for each in components)
    data = posterior.catalog.measurements
    origin, step = posterior.model.frame[:2]
    expected = []
    for i, r in enumerate(posterior.catalog.error_correlations[0].value):
        error = np.nan_to_num(data.error[i])
        noise = np.outer(error, error) * [[1, r], [r, 1]]
        each = [
            plain_likelihood(
                origin + step * mean[c],
                (covariance[c] + np.diag([0, scatter_variance[c, i]])) * np.outer(step, step)
                + noise,
                data.value[i],
                data.kind[i],
            )
            for c in range(len(weight))
        ]
        expected.append(logsumexp(np.log(each), b=weight))
    found = posterior.pointwise(w[None])[0]
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_the_gradient_is_that_of_the_log_posterior():
    posterior, w = every_kind_of_entry()
    steps = 1e-5 * np.eye(len(w))
    expected = (posterior.log_posterior(w + steps) - posterior.log_posterior(w - steps)) / 2e-5
    np.testing.assert_allclose(posterior.logp_and_gradient()(w)[1], expected, rtol=1e-3, atol=1e-3)


def test_the_components_have_the_reported_line_and_moments():
    catalog = every_kind_of_entry()[0].catalog
    model = RegressionModel(RegressionSpec(predictors="mixture"), Frame.of(catalog))
    w = np.random.default_rng(0).normal(size=(1, model.size))
    values = {name: x.item() for name, x in model.values(w).items()}
    weight, mean, covariance, scatter_variance, _ = (each[0] for each in model.components(w))
    origin, step = model.frame[:2]
    x, y = (origin + step * mean).T
    np.testing.assert_allclose(y, values["intercept"] + values["slope"] * x)
    slopes = covariance[:, 0, 1] / covariance[:, 0, 0] * step[1] / step[0]
    np.testing.assert_allclose(slopes, values["slope"])
    np.testing.assert_allclose(np.sqrt(scatter_variance) * step[1], values["scatter"])
    offsets = x - values["x_mean"]
    variances = covariance[:, 0, 0] * step[0] ** 2
    assert weight @ (offsets**2 + variances) == pytest.approx(values["x_sd"] ** 2)
    third = weight @ (offsets**3 + 3 * offsets * variances)
    assert third / values["x_sd"] ** 3 == pytest.approx(values["x_skewness"])


def test_the_sampler_learns_a_skewed_and_curved_posterior():
    def log_posterior(w):
        return stats.loggamma.logpdf(w[:, 0], 1.5) + stats.norm.logpdf(w[:, 1], w[:, 0] ** 2 / 2)

    sampler = Independence(log_posterior, lambda w: {"w": w}, 4000)
    poor = Gaussian(np.array([1.0, -1.0]), 0.5 * np.eye(2))
    chains, _ = sampler.sample(poor, np.random.default_rng(1))
    first, second = chains.positions.reshape(-1, 2).T
    levels = [0.025, 0.16, 0.5, 0.84, 0.975]
    for found in (stats.loggamma.cdf(first, 1.5), stats.norm.cdf(second - first**2 / 2)):
        np.testing.assert_allclose(np.quantile(found, levels), levels, atol=0.02)


def test_exact_values_give_least_squares():
    x, y, _, _ = points(300)
    result = sf.regress(x.tolist(), y.tolist(), **PLAIN)
    expected = stats.linregress(x, y)
    slope = result.posterior["slope"]
    assert slope.dims == ("chain", "draw")
    assert result.regression.predictors == "exact"
    assert slope.mean() == pytest.approx(expected.slope, abs=0.1 * expected.stderr)
    assert slope.std() == pytest.approx(expected.stderr, rel=0.06)
    assert result.posterior["intercept"].std() == pytest.approx(expected.intercept_stderr, rel=0.06)


def test_nuts_agrees_with_the_default_sampler():
    _, _, x, y = points(40)
    settings = {"y_upper": y < 0, "y_error": 0.2, **PLAIN}
    fits = [sf.regress(x, np.maximum(y, 0), **settings, sampler=name) for name in ("auto", "nuts")]
    assert [fit.tree.attrs["sampler"] for fit in fits] == ["independence", "nuts"]
    default, nuts = (fit.summary() for fit in fits)
    assert (abs(nuts["median"] - default["median"]) < 0.2 * default["sd"]).all()
    np.testing.assert_allclose(nuts["sd"], default["sd"], rtol=0.12)


def test_a_skewed_noisy_x_and_limits_do_not_bias_the_line(censored):
    assert_recovered(censored, slope=2, intercept=1, scatter=0.5)
    assert censored.regression == RegressionSpec(
        predictors="mixture", inverse=True, orthogonal=True
    )
    assert censored.adequate
    assert len(censored.candidates) == 4


def test_limits_on_both_axes_and_gaps():
    _, _, x, y = points(150, seed=3)
    x_values = np.ma.masked_array(np.maximum(x, -0.8), np.arange(150) % 10 == 0)
    y_values = np.where(np.arange(150) % 10 == 1, np.nan, np.clip(y, -0.5, 4))
    flags = {
        "x_upper": (x < -0.8) & ~x_values.mask,
        "y_upper": y_values == -0.5,
        "y_lower": y_values == 4,
    }
    result = sf.regress(x_values, y_values, **ERRORS, **flags, **PLAIN)
    assert_recovered(result, slope=2, intercept=1, scatter=0.5)
    assert result.diagnostics["quadrature_error"] < 0.01


def test_correlated_errors_and_several_predictors():
    rng = np.random.default_rng(4)
    true = rng.normal(size=(600, 2)) + rng.normal(size=(600, 1))
    correlation = [[1, 0, -0.9], [0, 1, 0], [-0.9, 0, 1]]
    noise = 0.6 * rng.multivariate_normal(np.zeros(3), correlation, 600)
    x = pd.DataFrame(true + noise[:, :2], columns=["a", "b"])
    y = true @ [1.0, -0.5] + 0.4 * rng.normal(size=600) + noise[:, 2]
    result = sf.regress(x, y, x_error=0.6, y_error=0.6, error_correlation=[-0.9, 0], **PLAIN)
    assert_recovered(result, slope=[1.0, -0.5], intercept=0, scatter=0.4)
    assert result.summary()["quantity"].tolist()[:2] == ["slope[a]", "slope[b]"]
    assert len(figures.line(result).axes) == 2
    swapped = pd.DataFrame({"b": [2.0], "a": [0.0]})
    assert sf.analysis.predict_y(result, swapped)["median"][0] == pytest.approx(-1, abs=0.3)


def test_both_sides_of_an_asymmetric_error_count():
    rng = np.random.default_rng(5)
    x, y, _, _ = points(200, scatter=0.3)
    is_above = rng.random(200) < 0.8  # that the true value lies above the measured one
    y -= abs(rng.normal(size=200)) * np.where(is_above, 0.8, -0.2)
    assert_recovered(sf.regress(x, y, y_error=[[0.2], [0.8]], **PLAIN), slope=2, intercept=1)
    assert sf.regress(x, y, y_error=0.5, **PLAIN).posterior["intercept"].max() < 0.8


def test_outliers_and_a_changing_scatter_are_chosen():
    rng = np.random.default_rng(6)
    x = rng.normal(size=500)
    noise = 0.3 * rng.normal(size=500)
    heavy = sf.regress(x, 2 * x + np.where(rng.random(500) < 0.05, 10, 1) * noise, seed=1)
    assert str(heavy.regression) == "heavy-tailed, constant scatter"
    assert_recovered(heavy, slope=2, scatter=0.3, outlier_fraction=0.05)
    changing = sf.regress(x, 2 * x + 10 ** (0.2 * (x - x.mean())) * noise, seed=1)
    assert str(changing.regression) == "Gaussian, changing scatter"
    assert_recovered(changing, slope=2, scatter=0.3, scatter_slope=0.2)
    widths = sf.analysis.predict_y(changing, x.mean() + np.array([-1.0, 1.0]))["sd"]
    np.testing.assert_allclose(widths, 0.3 * 10 ** np.array([-0.2, 0.2]), rtol=0.15)


def test_no_scatter_and_fifteen_points():
    _, _, x, y = points(15, scatter=0.0)
    assert_recovered(sf.regress(x, y, **ERRORS, seed=1), slope=2, intercept=1)
    true_x, true_y, _, _ = points(300, scatter=0.0)
    y = true_y + 0.2 * np.random.default_rng(1).normal(size=300)
    assert sf.regress(true_x, y, y_error=0.2, **PLAIN).posterior["scatter"].median() < 0.08


@pytest.mark.parametrize("error", [1e-3, 1e-4, 1e-9])
def test_a_tight_line_has_the_right_widths(error):
    true_x, *noise = np.random.default_rng(2).normal(size=(3, 80))
    x = true_x + error * noise[0]
    y = 1 + 2 * true_x + error * noise[1]
    result = sf.regress(x, y, x_error=error, y_error=error, **PLAIN)
    assert_recovered(result, slope=2, intercept=1)
    draws = result.draws()
    assert draws["slope"].std() == pytest.approx(error * np.sqrt(5 / 80) / x.std(), rel=0.25)
    assert draws["x_sd"].std() == pytest.approx(x.std() / np.sqrt(160), rel=0.15)


def test_an_ephemeris_gives_least_squares():
    rng = np.random.default_rng(3)
    epoch = np.sort(rng.choice(5000, 60, replace=False))
    time = 2_450_000.3 + 3.52474859 * epoch + rng.normal(0, 1e-5, 60)
    result = sf.regress(epoch, time, seed=1)
    assert result.converged and result.adequate
    expected = stats.linregress(epoch, time - 2_450_000 - 3.52474859 * epoch)
    assert_recovered(result, slope=3.52474859, intercept=2_450_000.3, scatter=1e-5)
    assert result.draws()["slope"].std() == pytest.approx(expected.stderr, rel=0.1)
    [replicates] = result["posterior_predictive"].data_vars.values()
    assert abs(replicates - result["observed_data"][replicates.name]).max() < 1e-4


@pytest.mark.parametrize("errors", [{}, {"x_error": 1e-8}])
def test_points_exactly_on_a_line(errors):
    x = np.arange(30.0)
    result = sf.regress(x, 1 + 2 * x, **errors, seed=1)
    assert result.converged
    np.testing.assert_allclose(result.draws()["slope"], 2, atol=1e-8)


def test_a_line_with_a_limit_that_is_too_tight_to_resolve_says_so():
    x = np.random.default_rng(2).normal(size=40)
    limit = np.arange(40) == 0
    with pytest.warns(UserWarning, match="closer to a line"):
        result = sf.regress(x, 1 + 2 * x + limit, x_error=1e-7, y_error=1e-7, y_upper=limit, seed=1)
    assert result.converged
    assert result.posterior["slope"].median() == pytest.approx(2, abs=1e-4)


def test_straightened_coordinates_keep_the_priors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 2))
    given = (Coordinate("x", x, 0.01, None, None), Coordinate("y", x.sum(1), 0.01, None, None))
    model = RegressionModel(RegressionSpec(), Frame.of(points_catalog(*given, None)))
    w = rng.normal(size=(200_000, model.size)) / 2
    w[:, :3] *= 4
    log_proposal = -(w[:, :3] ** 2).sum(1) / 8 - 2 * (w[:, 3:] ** 2).sum(1)
    correction = model.log_prior_correction(w)
    assert correction.any()
    # Within a box of the other coordinates, the weighted draws of the rise are standard normal.
    inside = abs(w[:, 4:]).max(axis=1) < 0.5
    log_weights = correction - (w**2).sum(1) / 2 - log_proposal
    weights = np.exp(log_weights[inside])
    normal = model._normal_blocks(w[inside])
    for block in (normal["rise"], normal["level"]):
        assert np.average(block**2, axis=0, weights=weights) == pytest.approx(1, abs=0.1)
    assert np.average(normal["x_root"], axis=0, weights=weights) == pytest.approx(0, abs=0.025)


def test_a_predictor_of_zeros_and_ones_beside_noisy_ones():
    rng = np.random.default_rng(3)
    true_x = np.column_stack([rng.normal(size=150), rng.random(150) < 0.2])
    y = 1 + true_x @ [2, 0.5] + rng.normal(0, 0.3, 150)
    x = true_x + [0.3, 0] * rng.normal(size=(150, 2))
    result = sf.regress(x, y, x_error=[0.3, 0], **PLAIN)
    assert result.converged
    slopes = result.draws()["slope"]
    assert (abs(slopes.mean(axis=0) - [2, 0.5]) < 3 * slopes.std(axis=0)).all()


def test_results_do_not_depend_on_units_or_origins():
    _, _, x, y = points(60)
    base = sf.regress(x, y, **ERRORS, seed=1).draws()
    other = sf.regress(2e6 + x / 100, 1e30 * (y - 7), x_error=0.005, y_error=2e29, seed=1).draws()
    for name, factor in (("slope", 1e32), ("scatter", 1e30)):
        found, expected = (np.percentile(x, [16, 50, 84]) for x in (other[name], base[name]))
        np.testing.assert_allclose(found / factor, expected, atol=0.1 * base[name].std())


def test_the_inverse_and_the_orthogonal_fit():
    x, y, _, _ = points(2000, scatter=1.5)
    found = sf.regress(x, y, inverse=True, orthogonal=True, **PLAIN).summary().set_index("quantity")
    inverse = stats.linregress(y, x)
    variances, axes = np.linalg.eigh(np.cov(x, y))
    expected = {
        "inverse_slope": 1 / inverse.slope,
        "inverse_intercept": -inverse.intercept / inverse.slope,
        "inverse_scatter": np.std(x - inverse.slope * y),
        "orthogonal_slope": axes[1, 1] / axes[0, 1],
        "orthogonal_scatter": np.sqrt(variances[0]),
    }
    for name, value in expected.items():
        assert found["median"][name] == pytest.approx(value, abs=0.2 * found["sd"][name])


def test_a_curved_relation_is_inadequate():
    x, y, _, _ = points(400)
    result = sf.regress(x, y + 0.7 * x**2, seed=1)
    assert result.adequate is False
    assert "than the model predicts at x" in result.adequacy


def test_the_seed_decides_the_draws():
    _, _, x, y = points(30)
    first = sf.regress(x, y, heavy_tails=False)
    again = sf.regress(x, y, heavy_tails=False, seed=int(first.tree.attrs["seed"]))
    assert first.posterior.equals(again.posterior)


def test_saving_predicting_and_reporting(censored, tmp_path):
    censored.save(tmp_path / "posterior.nc")
    loaded = sf.load(tmp_path)
    assert str(loaded) == str(censored)
    assert loaded.regression == censored.regression
    assert len(loaded.pits) == 400

    draws = loaded.draws()
    line = sf.analysis.predict_y(loaded, [0.5, 50], of="line")
    heights = draws["intercept"] + 0.5 * draws["slope"]
    assert line["sd"][0] == pytest.approx(heights.std(), rel=0.03)
    assert line["extrapolated"].tolist() == [False, True]
    expected = np.sqrt(heights.var() + np.mean(draws["scatter"] ** 2))
    assert sf.analysis.predict_y(loaded, 0.5)["sd"][0] == pytest.approx(expected, rel=0.04)

    write_report(loaded, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Regression of lg M on lg $σ &lt;b&gt;" in page
    assert "orthogonal" in page
    with pytest.raises(sf.InputError, match="predict_y"):
        sf.analysis.sequences(loaded)


def test_comparison_is_of_y_given_x():
    rng = np.random.default_rng(7)
    x, y, _, _ = points(100)
    y[0] += 6
    fits = {
        "Gaussian": sf.regress(x, y, **PLAIN),
        "other units": sf.regress(1e3 * x, 10 * y + 3, **PLAIN),
        "heavy": sf.regress(x, y, heavy_tails=True, seed=1),
        "unrelated": sf.regress(rng.normal(size=(100, 2)), y, x_error=0.1, **PLAIN),
    }
    comparison = sf.compare(fits, progress=False)
    assert comparison.reliable
    assert (comparison.ranking[0], comparison.ranking[-1]) == ("heavy", "unrelated")
    elpd = comparison.table.set_index("model")["elpd"]
    assert elpd["Gaussian"] == pytest.approx(elpd["other units"], abs=0.5)
    with pytest.raises(sf.InputError, match="not fits of the same data"):
        sf.compare([fits["Gaussian"], sf.regress(y, x, **PLAIN)])


def test_black_holes_have_the_published_slope(data_dir):
    table = sf.catalog.read_table(data_dir / "vandenbosch2016.fits")
    table = table.take(table.matches({"SELECTED": 1}))
    is_limit = table.matches({"UPPERLIMIT": 1})
    error = table.numbers("DMBH")
    result = sf.regress(
        table.numbers("SIG") - np.log10(200),
        table.numbers("MBH") + np.where(is_limit, error, 0),
        x_error=table.numbers("DSIG"),
        y_error=np.where(is_limit, 0, error),
        y_upper=is_limit,
        **PLAIN,
    )
    found = result.summary().set_index("quantity")
    for name, published in {"slope": 5.35, "intercept": 8.31, "scatter": 0.49}.items():
        assert found["median"][name] == pytest.approx(published, abs=found["sd"][name])


def test_points_of_another_kind_that_lack_x_are_pointed_out():
    x, y, _, _ = points(200)
    lacks_x = np.arange(200) < 60
    result = sf.regress(np.where(lacks_x, np.nan, x), y - 4 * lacks_x, **PLAIN)
    assert result.adequate is False
    assert "60 points lack a predictor" in result.adequacy


def test_a_shared_error_is_not_taken_for_a_relation():
    rng = np.random.default_rng(8)
    x, y, distance = rng.normal(0, [[0.3], [0.3], [0.1]], (3, 500))
    entries = np.column_stack([x, y]) + 2 * distance[:, None]
    catalog = sf.Catalog(
        ["a", "b"],
        None,
        sf.catalog.Measurements(entries, 0.0, sf.catalog.Kind.DETECTED, False),
        scales=["linear"] * 2,
        shared_errors=[sf.catalog.SharedError("distance", 0.1, {"a": 2, "b": 2})],
    )
    assert_recovered(sf.regress("a", "b", catalog=catalog, **PLAIN), slope=0, scatter=0.3)
    assert sf.regress(*entries.T, **PLAIN).posterior["slope"].min() > 0.1


X, Y = np.random.default_rng(0).normal(size=(2, 20))
ONE = np.arange(20) == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": X[:4], "y": Y[:4]}, "Too few points: there are 4"),
        ({"x": [], "y": []}, "Too few points"),
        ({"y": np.where(np.arange(20) < 3, Y, np.nan)}, "there are 3 with both x and y"),
        ({"y_upper": np.arange(20) > 1}, "Too few detections: y has 2"),
        ({"x": np.full(20, 0.1), "x_error": 0.1}, "x is constant"),
        ({"x": np.column_stack([np.ones(20), X])}, "x1 is constant"),
        ({"y": np.zeros(20)}, "nothing to fit"),
        ({"x": np.column_stack([X, Y**2, 1 - 2 * X])}, "x1 and x3 are collinear"),
        ({**ERRORS, "error_correlation": 1.0}, "is 1 for x and y at index 0, which is impossible"),
        ({**ERRORS, "error_correlation": np.nan}, "impossible"),
        ({"x": np.c_[X, X**2], **ERRORS, "error_correlation": 0.9}, "not positive definite"),
        ({"y_error": [[0.1], [0.3]], "x_error": 1, "error_correlation": 0.5}, "both asymmetric"),
        ({"x": X[:19]}, r"x has the shape \(19,\) and y has \(20,\)"),
        ({"x": np.zeros((20, 12))}, "1 to 11"),
        ({"x_error": np.ones(3)}, r"x_error has the shape \(3,\)"),
        ({"y_error": np.where(ONE, np.nan, 0.1)}, r"y_error\[3\] is NaN"),
        ({"y_error": -0.1}, "0 or more"),
        ({"y": np.where(ONE, -np.inf, Y)}, r"y\[3\] is infinite"),
        ({"x": np.where(ONE, -99, X)}, r"x\[3\] looks like a placeholder"),
        ({"y_upper": 2 * ONE}, r"y_upper\[3\] is neither true nor false"),
        ({"y_upper": ["<"] * 20}, "holds text"),
        ({"y_upper": ONE, "y_lower": ONE}, "both an upper and a lower"),
        ({"y_upper": ONE, "y": np.where(ONE, np.nan, Y)}, "has no value"),
        ({"x": ["a"] * 20}, "array of numbers"),
        ({"x": pd.Series(X), "y": pd.Series(Y).sort_values()}, "different orders"),
        ({"x": pd.Series(X), "y": pd.Series(Y, range(1, 21))}, "different rows"),
        ({"y": pd.Series(Y), "y_error": [pd.Series(X**2)[::-1]] * 2}, "different orders"),
        ({"x": np.c_[X, X**2], "inverse": True}, "single predictor"),
        ({"heavy_tails": "no"}, "True, False or None"),
        ({"seed": -1}, "seed"),
        ({"sampler": "emcee"}, '"auto" or "nuts"'),
        ({"x": "SFR", "y": "MHI", "catalog": sf.synthetic_survey(20)}, "not on a linear scale"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(sf.InputError, match=message):
        sf.regress(**{"x": X, "y": Y} | changes)


def test_the_quadrature_passes_over_a_draw_with_a_component_out_of_range():
    flags = np.arange(20) < 3
    given = (Coordinate("x", X, 0.1, flags, None), Coordinate("y", Y, 0.1, flags, None))
    catalog = points_catalog(*given, None)
    model = RegressionModel(RegressionSpec(predictors="mixture"), Frame.of(catalog))
    components = model.components(np.tile(model.start({}), (3, 1)))
    components.covariance[1, 0] = np.nan
    _, [errors] = Posterior(model, catalog).factors[0].refined(components)
    assert errors.shape == (2, 3)
    assert np.isfinite(errors).all()
