"""`regress` on selected samples and several surveys, against SciPy. All data are synthetic."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import sfpymc as sf
from sfpymc.catalog import Surveys
from sfpymc.catalog.points import Coordinate, points_catalog
from sfpymc.inference.comparison.leave_one_out import bridged, pointwise, psis_loo
from sfpymc.inference.regression.fitting import refitted
from sfpymc.inference.regression.posterior import Posterior, quick_fit, quick_refit
from sfpymc.model.regression import Frame, RegressionModel, RegressionSpec
from sfpymc.plots.report import write_report

PLAIN = {"heavy_tails": False, "changing_scatter": False, "seed": 1, "draws": 400}
TRUTH = {"slope": 1.0, "intercept": 0.0, "scatter": 0.6}


def listed(true_x, threshold, x_error, rng):
    """The measured x and y and the thresholds of the points that pass them."""
    x = true_x + x_error * rng.normal(size=len(true_x))
    y = true_x + TRUTH["scatter"] * rng.normal(size=len(true_x))
    return [each[y > threshold] for each in (x, y, threshold)]


def catalog_of(x, y, threshold, x_error=None):
    given = Coordinate("y", y, None, None, None, selected_above=threshold)
    return points_catalog(Coordinate("x", x, x_error, None, None), given, None)


def deviations(draws):
    """How many standard deviations each parameter lies from the truth."""
    return np.array([(draws[name].mean() - x) / draws[name].std() for name, x in TRUTH.items()])


def with_cuts_on_both(spec):
    """Points with correlated errors and weights, a cut on x, and smooth cuts on both sides of y."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-1, 1, (2, 12))
    below = np.where(np.arange(12) % 2, 1.5, np.nan)
    catalog = points_catalog(
        Coordinate("x", x, 0.3, None, None, selected_above=x - rng.uniform(0, 2, 12)),
        Coordinate("y", y, 0.2, None, None, -rng.uniform(1, 2, 12), below, np.arange(12) % 3 / 10),
        0.5,
        rng.uniform(1, 3, 12),
    )
    posterior = Posterior(RegressionModel(spec, Frame.of(catalog)), catalog)
    near = rng.normal(0, 0.2, (50, posterior.model.size))
    posterior.held = near[1]
    posterior.prepare(near)
    return posterior, near[0]


def test_the_likelihood_is_made_of_normal_orthants():
    posterior, w = with_cuts_on_both(RegressionSpec())
    catalog = posterior.catalog
    origin, step = posterior.model.frame[:2]

    def plain(w, i):
        """A point's p(y | x, selected) and p(x | selected)."""
        _, mean, covariance, variance, shift = posterior.model.components(w[None])
        mean = origin + step * (mean[0, 0] + shift[0, i])
        covariance = (covariance[0, 0] + np.diag([0, variance.item()])) * np.outer(step, step)
        covariance += [[0.09, 0.03], [0.03, 0.04]]
        x, y = catalog.measurements.value[i]
        cuts = catalog.selection[i]
        low = cuts.above
        high = np.nan_to_num(cuts.below, nan=np.inf)
        slope = covariance[0, 1] / covariance[0, 0]
        centre = mean[1] + slope * (x - mean[0])
        sd = np.sqrt(covariance[1, 1] - slope * covariance[0, 1])

        def passes(centre, sd):
            return np.diff(stats.norm.cdf([low[1], high[1]], centre, sd)).item()

        passes_given_x = passes(centre, np.hypot(sd, cuts.width[1]))
        of_y = stats.norm.pdf(y, centre, sd) * passes(y, cuts.width[1] + 1e-12) / passes_given_x
        blurred = stats.multivariate_normal(mean, covariance + np.diag(cuts.width**2))
        of_x = stats.norm.pdf(x, mean[0], np.sqrt(covariance[0, 0])) * passes_given_x
        return np.log([of_y, of_x / blurred.cdf(high, lower_limit=low)])

    def expected(w):
        of_y = np.array([plain(w, i)[0] for i in range(12)])
        of_x = [plain(np.where(posterior.is_held, posterior.held, w), i)[1] for i in range(12)]
        return of_y, posterior.weights * (of_y + of_x)

    of_y, whole = expected(w)
    np.testing.assert_allclose(posterior.log_likelihood_of_y(w[None])[0], of_y, atol=2e-3)
    change = np.diff(posterior.pointwise(np.array([w, -w])), axis=0)[0]
    np.testing.assert_allclose(change, expected(-w)[1] - whole, atol=5e-3)


def test_the_gradient_is_that_of_the_log_posterior():
    spec = RegressionSpec(heavy_tails=True, changing_scatter=True)
    posterior, w = with_cuts_on_both(spec)
    steps = 1e-5 * np.eye(len(w))
    expected = (posterior.log_posterior(w + steps) - posterior.log_posterior(w - steps)) / 2e-5
    np.testing.assert_allclose(posterior.logp_and_gradient()(w)[1], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", ["uniform x", "x grows with distance"])
def test_the_distribution_of_x_does_not_tilt_the_line(kind):
    rng = np.random.default_rng(1)
    true_x = rng.uniform(-1.7, 1.7, 8000)
    threshold = np.zeros(8000) if kind == "uniform x" else 0.8 * true_x + rng.normal(0, 0.5, 8000)
    catalog = catalog_of(*listed(true_x, threshold, 0.2, rng), x_error=0.2)
    quick = quick_fit(Posterior(RegressionModel(RegressionSpec(), Frame.of(catalog)), catalog), {})
    assert abs(deviations(quick.posterior.variables(quick.draws(400)))).max() < 3


def test_releasing_the_line_undoes_where_it_was_held():
    rng = np.random.default_rng(7)
    points = listed(rng.normal(size=3000), rng.normal(0.5, 0.6, 3000), 0.5, rng)
    catalog = catalog_of(*points, x_error=0.5)
    posterior = Posterior(RegressionModel(RegressionSpec(), Frame.of(catalog)), catalog)
    first = quick_fit(posterior, {}).guess
    expected = posterior.released(first)(first.centre)
    widths = np.linalg.norm(first.root, axis=1)
    posterior.held = first.centre + widths * posterior.model.are_in("level")
    moved = quick_refit(posterior, first.centre).guess
    assert abs((moved.centre - expected) / widths).max() > 0.5
    assert abs((posterior.released(moved)(moved.centre) - expected) / widths).max() < 0.15


@pytest.fixture(scope="module")
def flux_limited():
    rng = np.random.default_rng(2)
    x, y, threshold = listed(rng.normal(size=1200), rng.normal(0.6, 0.6, 1200), 0.3, rng)
    fit = sf.regress(x, y, x_error=0.3, y_selected_above=threshold, orthogonal=True, seed=1)
    return fit, x, y, threshold


def test_malmquist_bias_is_removed(flux_limited):
    fit, x, y, _ = flux_limited
    assert fit.converged
    assert str(fit.regression) == "Gaussian, constant scatter"
    assert abs(deviations(fit.draws())).max() < 3
    assert abs(fit.draws()["x_mean"].mean()) < 3 * fit.draws()["x_mean"].std() < x.mean()
    assert abs(deviations(sf.regress(x, y, x_error=0.3, **PLAIN).draws())).max() > 5


def test_the_pits_are_those_of_a_truncated_normal(flux_limited):
    _, x, y, threshold = flux_limited
    fit = sf.regress(x, y, y_selected_above=threshold, **PLAIN)
    line = {name: draws.mean() for name, draws in fit.draws().items()}
    given_x = stats.norm(line["intercept"] + line["slope"] * x, line["scatter"])
    expected = 1 - given_x.sf(y) / given_x.sf(threshold)
    np.testing.assert_allclose(fit.pits["pit_low"], expected, atol=0.03)


def test_a_selected_fit_is_saved_and_reported(flux_limited, tmp_path):
    fit, *_, threshold = flux_limited
    fit.save(tmp_path / "posterior.nc")
    loaded = sf.load(tmp_path)
    np.testing.assert_array_equal(loaded.catalog.selection.above[:, 1], threshold)
    assert loaded.summary().equals(fit.summary())
    write_report(loaded, tmp_path / "report.html")
    assert "a selection on the measured y" in (tmp_path / "report.html").read_text()


def test_a_refit_agrees_with_leave_one_out():
    rng = np.random.default_rng(3)
    x, y, threshold = listed(rng.normal(size=100), rng.normal(0, 0.5, 100), 0.2, rng)
    weights = rng.uniform(1, 3, len(x))
    fit = sf.regress(x, y, x_error=0.2, y_selected_above=threshold, weights=weights, **PLAIN)
    loo = psis_loo(pointwise(fit))
    rows = np.argsort(loo.within_sample - loo.elpd)[-3:]
    found, trusted = bridged(*refitted(fit, rows, 1, False))
    assert trusted.all()
    np.testing.assert_allclose(found, loo.elpd[rows], atol=0.2)


def test_a_line_that_may_lie_far_below_the_threshold_still_gives_a_fit():
    rng = np.random.default_rng(6)
    y = rng.exponential(size=60)  # the far tail of a Gaussian
    fit = sf.regress(rng.normal(size=60), y, y_selected_above=0.0, **PLAIN)
    assert fit.converged
    assert fit.draws()["intercept"].mean() < 0


def test_a_cut_on_an_exact_x_and_a_far_threshold_change_nothing():
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 2, 60)
    y = x + rng.normal(size=60)
    expected = sf.regress(x, y, **PLAIN).draws()["slope"]
    for cut in ({"x_selected_above": 0.0}, {"y_selected_above": -1e6}, {"y_selected_below": 1e6}):
        found = sf.regress(x, y, **cut, **PLAIN).draws()["slope"]
        np.testing.assert_allclose(found, expected, atol=1e-3)


def two_surveys(calibration):
    rng = np.random.default_rng(5)
    survey = np.arange(400) % 2
    true_x = rng.normal(2.0 * survey, 0.6)
    y = true_x + 0.5 * survey + TRUTH["scatter"] * rng.normal(size=400)
    catalog = catalog_of(true_x + rng.normal(0, 0.4, 400), y, None, x_error=0.4)
    return replace(catalog, surveys=Surveys(["near", "far"], survey, calibration))


def test_an_offset_in_y_is_fitted_although_the_surveys_differ_in_x():
    fit = sf.regress("x", "y", catalog=two_surveys([[0, 0], [0, 1.0]]), **PLAIN)
    assert fit.converged and fit.adequate
    assert abs(deviations(fit.draws())).max() < 3
    offset = fit.summary().set_index("quantity").loc["calibration_offset[far]"]
    assert abs(offset["median"] - 0.5) < 3 * offset["sd"] < 0.7


def test_an_offset_in_x_is_refused():
    with pytest.raises(sf.InputError, match="offset in the predictor x"):
        sf.regress("x", "y", catalog=two_surveys([[0, 0], [0.1, 0]]))


X = np.linspace(0, 1, 30)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_selected_above": 0.5}, "outside its selection"),
        ({"y_selected_above": [0, 0]}, "y_selected_above has the shape"),
        ({"y_selection_width": 0.1}, "needs a threshold"),
        ({"y_selected_above": X - 2, "x_error": 0.1}, "thresholds follow the measured x"),
        ({"weights": X}, "a weight is a finite number above 0"),
        ({"weights": [1, 2]}, "weights has the shape"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(sf.InputError, match=message):
        sf.regress(X, np.sin(50 * X), **changes)
