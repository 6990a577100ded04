"""Selected samples and weights, against SciPy's integrals and plain rejection sampling."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from fabricated import about
from scipy import integrate, stats

import sfpymc as sf
from sfpymc.catalog import ErrorCorrelation, Kind, Measurements, Selection, SharedError, Surveys
from sfpymc.inference.pits import transforms
from sfpymc.likelihood.selection import fit_weights
from sfpymc.model.choosing import choose
from sfpymc.model.hidden import for_selection
from sfpymc.model.mode import find_modes

NAN = np.nan
SPEC = sf.ModelSpec(variables=["MHI"])
TRUTH = {
    "lg_peak": [0.0],
    "peak_slope": [0.4],
    "lg_shape": [0.3],
    "shape_slope": [0.0],
    "outlier_shape": [1.5],
    "outlier_mean": [4.0],
    "outlier_fraction": [0.06],
    "zero_logit": -1.0,
    "zero_slope": 0.0,
}
PLAIN = {"lognormal": True, "outliers": False, "zeros": "none"}


def density(y):
    """Of the positive true values at lg M* = 10, which are 73% of all."""
    a = 10**0.3
    mixture = 0.94 * stats.gamma.pdf(y, a, scale=1 / a) + 0.06 * stats.gamma.pdf(
        y, 1.5, scale=4 / 1.5
    )
    return mixture / (1 + np.exp(-1.0))


def one_galaxy(value, error, selection, *, dex=False, **more):
    data = Measurements([[value]], error, Kind.DETECTED, dex, **more)
    return sf.Catalog(["MHI"], [10.0], data, selection=selection)


LAWS = {
    "linear": {"error": 0.3},
    "precise": {"error": 0.03},
    "dex": {"error": 0.15, "dex": True},
    "exact": {"error": 0.0},
    "proportional": {"error": 0.4, "proportional": 0.15},
    "asymmetric": {"error": 0.1, "dex": True, "asymmetry": 0.3},
}
CUTS = {
    "above": Selection([[1.2]]),
    "below": Selection([[NAN]], 2.5),
    "between": Selection([[1.2]], 2.5),
    "curve": Selection([[1.6]], width=0.15),
    "two curves": Selection([[1.0]], 4.0, width=0.08),
}


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("law", LAWS)
def test_the_likelihood_is_the_unselected_one_times_the_completeness_renormalised(law, cut):
    """The normalisation is integrated over the measured value, which sfpymc never does."""
    selection = CUTS[cut]
    above, below, width = (each[0, 0] for each in selection.to_dict().values())
    settings = LAWS[law]

    def completeness(v):
        if not width:
            return 1.0 * ~((v < above) | (v > below))
        with np.errstate(invalid="ignore"):
            lower, upper = (stats.norm.cdf(np.log10(v / x) / width) for x in (above, below))
        return np.nan_to_num(lower - np.nan_to_num(upper))

    is_positive = law in ("dex", "exact", "asymmetric")
    low = above if above > 0 and not width else 1e-5 if is_positive else -2.0
    high = below if below > 0 and not width else 60.0
    t, weights = np.polynomial.legendre.leggauss(600)
    ends = np.arcsinh(np.array([low, high]) * 20)
    u = ends.mean() + t * np.ptp(ends) / 2
    values = np.append(np.sinh(u) / 20, 2.0)
    errors = settings["error"]
    if law == "proportional":
        errors = np.sqrt(0.4**2 + 0.15**2 * (values**2 - 2.0**2))[:, None]
    data = Measurements(
        values[:, None], **{"kind": Kind.DETECTED, "dex": False} | settings | {"error": errors}
    )
    a = sf.Population(**{k: TRUTH[k] for k in TRUTH if "slope" not in k})
    listed = np.exp(sf.likelihood.log_likelihood(data, a)) * completeness(values)
    total = listed[:-1] @ (weights * np.cosh(u) / 20 * np.ptp(ends) / 2)
    if is_positive and cut == "below":
        total += 1 / (1 + np.exp(1.0))  # the zeros, which are measured as zero

    found = sf.log_likelihood(one_galaxy(2.0, selection=selection, **settings), TRUTH, model=SPEC)
    assert found[0] == pytest.approx(np.log(listed[-1] / total), abs=2e-3)


def test_one_sharp_cut_agrees_with_scipy():
    def integral(response):
        return integrate.quad(lambda y: density(y) * response(y), 0, 80, points=[1.2, 2.0])[0]

    zeros = 1 / (1 + np.exp(1.0))
    seen = integral(lambda y: stats.norm.pdf(2.0, y, 0.5)) + zeros * stats.norm.pdf(2.0, 0, 0.5)
    passed = integral(lambda y: stats.norm.sf(1.2, y, 0.5)) + zeros * stats.norm.sf(1.2, 0, 0.5)
    found = sf.log_likelihood(one_galaxy(2.0, 0.5, CUTS["above"]), TRUTH, model=SPEC)
    assert found[0] == pytest.approx(np.log(seen / passed), abs=1e-4)


PAIR = {
    "lg_peak": [0.0, 0.5],
    "peak_slope": [0.7, 0.4],
    "lg_shape": [-2 * np.log10(0.3 * np.log(10)), -2 * np.log10(0.4 * np.log(10))],
    "shape_slope": [0.0, 0.0],
    "correlation": [[1, 0.6], [0.6, 1]],
}


@pytest.mark.parametrize("errors", ["independent", "correlated", "shared", "of the mass"])
def test_cuts_on_two_log_normals_are_a_normal_orthant(errors):
    lg = np.array([0.4, 0.3])
    thresholds = np.array([0.2, 0.6])
    covariance = np.array([[0.09, 0.072], [0.072, 0.16]]) + 0.01 * np.eye(2)
    more = {}
    if errors == "correlated":
        more["error_correlations"] = [ErrorCorrelation(("SFR", "MHI"), np.array([0.5]))]
        covariance += 0.005 * (1 - np.eye(2))
    elif errors == "shared":
        more["shared_errors"] = [SharedError("distance", np.array([0.06]), {"SFR": 2, "MHI": 2})]
        covariance += 0.12**2
    elif errors == "of the mass":
        more["lg_mass_error"] = [0.2]
        covariance += 0.04 * np.outer([0.7, 0.4], [0.7, 0.4])
    selection = Selection([[10 ** thresholds[0], NAN]], [[NAN, 10 ** thresholds[1]]])
    data = Measurements([10**lg], 0.1, Kind.DETECTED, True)
    catalog = sf.Catalog(["SFR", "MHI"], [10.0], data, selection=selection, **more)
    spec = sf.ModelSpec(**PLAIN, mass_errors=errors == "of the mass", mass_prior="flat")

    normal = stats.multivariate_normal([0.0, 0.5], covariance)
    passed = normal.cdf([np.inf, thresholds[1]], lower_limit=[thresholds[0], -np.inf])
    expected = normal.logpdf(lg) - np.log(10**lg * np.log(10)).sum() - np.log(passed)
    assert sf.log_likelihood(catalog, PAIR, model=spec)[0] == pytest.approx(expected, abs=2e-3)


def flux_limited(parent, seed, *, width=0.0, weights=False):
    """A synthetic survey of the galaxies in `PAIR`, selected in MHI, made with NumPy alone."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, parent)
    scatter = rng.multivariate_normal([0, 0], [[0.09, 0.072], [0.072, 0.16]], parent)
    lg = [0.0, 0.5] + x[:, None] * [0.7, 0.4] + scatter + rng.normal(0, 0.1, (parent, 2))
    threshold = 1.3 + 2 * np.log10(rng.uniform(0.01, 1, parent)) / 3
    kept = lg[:, 1] > threshold + width * rng.standard_normal(parent)
    above = np.column_stack([np.full(parent, NAN), 10**threshold])
    return sf.Catalog(
        ["SFR", "MHI"],
        10 + x[kept],
        Measurements(10 ** lg[kept], 0.1, Kind.DETECTED, True),
        selection=Selection(above[kept], width=width),
    )


def assert_recovers(catalog, spec, names=("lg_peak", "peak_slope", "lg_shape")):
    [mode, *_] = find_modes(catalog, spec.for_catalog(catalog))
    draws = mode.draws(200)
    for name in names:
        assert (abs(mode.values[name] - PAIR[name]) < 3 * draws[name].std(axis=0)).all(), name
    return mode


@pytest.mark.parametrize("width", [0.0, 0.2])
def test_a_quick_fit_recovers_the_population_that_ignoring_the_selection_misses(width):
    catalog = flux_limited(6000, 1, width=width)
    assert 0.15 < len(catalog) / 6000 < 0.3
    assert_recovers(catalog, sf.ModelSpec(**PLAIN))
    [naive, *_] = find_modes(
        replace(catalog, selection=None), sf.ModelSpec(**PLAIN).for_catalog(catalog)
    )
    assert (naive.values["lg_peak"] - PAIR["lg_peak"] > [0.12, 0.3]).all()


def test_the_default_model_has_no_low_population_that_the_selection_hides():
    catalog = flux_limited(3000, 2).with_variables(["MHI"])
    choice = choose(catalog)
    assert choice.modes[0].spec.zeros == "none"
    assert not choice.modes[0].spec.quiescent
    assert all("no zeros" in each.model or "quiescent" in each.model for each in choice.candidates)
    assert "zero_logit" not in sf.build_model(catalog, "feldmann2020").named_vars


def test_cuts_on_both_sides_of_a_magnitude_hide_no_zeros():
    rng = np.random.default_rng(11)
    table = {"lgMstar": rng.uniform(9, 11, 100), "Mr": rng.uniform(-22, -19, 100)}
    table |= {"SFR": rng.normal(0.5, 0.3, 100), "e_SFR": 0.2}
    magnitude = {"fit_scale": "linear", "error": 0.1, "selected_above": -22, "selected_below": -19}
    catalog = sf.read_catalog(pd.DataFrame(table), columns={"Mr": magnitude})
    assert for_selection(catalog, sf.ModelSpec().for_catalog(catalog)).zeros == "joint"


def test_a_survey_that_lacks_the_selected_variable_shows_none_of_its_zeros():
    wide = flux_limited(2000, 13)
    other = replace(wide, selection=None).with_variables(["SFR"])
    catalog = sf.combine_catalogs({"wide": wide, "other": other})
    spec = for_selection(catalog, sf.ModelSpec(zeros="separate").for_catalog(catalog))
    assert [name for name, _ in spec.priors] == ["zero_logit[MHI]", "zero_slope[MHI]"]


def test_separate_zeros_are_fitted_only_where_the_selection_lets_them_be_seen():
    catalog = flux_limited(2000, 12)
    values = catalog.measurements.value.copy()
    values[::5, 0] = 0.0
    catalog = replace(catalog, measurements=Measurements(values, 0.0, Kind.DETECTED, False))
    named = sf.ModelSpec(lognormal=True, outliers=False, zeros="separate").for_catalog(catalog)
    for mode in (find_modes(catalog, for_selection(catalog, named))[0], choose(catalog).modes[0]):
        assert mode.spec.zero_patterns == ("SFR", "MHI", "SFR+MHI")
        odds = np.exp(mode.values["zero_logit"])
        np.testing.assert_allclose(odds, [0.25, 0, 0], rtol=0.3)
    fit = about(mode.values, mode.spec, catalog)
    rows = sf.analysis.summary(fit)["quantity"]
    assert [row for row in rows if row.startswith("zero_fraction")] == ["zero_fraction[SFR]"]
    assert "Galaxies with no MHI leave no trace" in str(sf.analysis.visibility(fit))


@pytest.mark.parametrize("sides", [1, 2])
def test_a_value_at_its_threshold_is_no_outlier(sides):
    """Its chance is that of the whole population's tail, from a closed form."""
    values = 10 ** np.array([[-0.3], [0.0], [0.6]])
    selection = Selection(values[0], values[2] if sides == 2 else NAN)
    data = Measurements(values, 0.0, Kind.DETECTED, False)
    catalog = sf.Catalog(["SFR"], np.full(3, 10.0), data, selection=selection)
    spec = sf.ModelSpec(**PLAIN).for_catalog(catalog)
    draws = {name: np.full((2, 1), x[0]) for name, x in PAIR.items() if name != "correlation"}
    chance = transforms(catalog, spec, draws).chance[:, 0]
    low, high = stats.norm.sf([1, 2])
    expected = [low, high / (1 - low)] if sides == 1 else [low + high, low + high]
    np.testing.assert_allclose(chance[[0, 2]], 2 * np.array(expected), rtol=5e-3)


@pytest.mark.parametrize("kind", ["sharp", "curve", "between"])
def test_pits_are_uniform_given_the_selection(kind):
    catalog = flux_limited(6000, 3, width=0.2 * (kind == "curve"))
    if kind == "between":
        below = catalog.selection.above * 2.5
        catalog = catalog.subset(kept := catalog.measurements.value[:, 1] < below[:, 1])
        catalog = replace(catalog, selection=replace(catalog.selection, below=below[kept]))
    spec = sf.ModelSpec(**PLAIN).for_catalog(catalog)
    draws = {name: np.array([x, x], float) for name, x in PAIR.items()}
    found = transforms(catalog, spec, draws)
    for pits in (*found.alone, *found.in_turn):
        assert stats.kstest(pits.low[0], "uniform").pvalue > 0.005
    naive = transforms(replace(catalog, selection=None), spec, draws)
    assert stats.kstest(naive.alone[0].low[0], "uniform").pvalue < 1e-6


def test_simulated_galaxies_pass_their_selection_and_are_distributed_like_real_ones():
    catalog = flux_limited(8000, 4, width=0.15)
    simulated = sf.model.simulate(catalog, PAIR, model=sf.ModelSpec(**PLAIN), seed=1)
    for k in range(2):
        pair = (each.measurements.value[:, k] for each in (catalog, simulated))
        assert stats.ks_2samp(*pair).pvalue > 0.01


def own_population(catalog):
    x = (catalog.lg_mass - 10)[:, None]
    peak = np.array(PAIR["lg_peak"]) + np.array(PAIR["peak_slope"]) * x
    return sf.Population(
        lg_peak=peak, lg_shape=PAIR["lg_shape"], correlation=PAIR["correlation"], lognormal=True
    )


@pytest.mark.parametrize("width", [0.0, 0.15])
def test_the_parts_respect_selection_and_weights(width):
    catalog = flux_limited(2000, 5, width=width)
    expected = sf.log_likelihood(catalog, PAIR, model=sf.ModelSpec(**PLAIN))
    population = own_population(catalog)
    np.testing.assert_allclose(sf.copula_logp(catalog, population).eval(), expected, atol=2e-3)

    weighted = replace(catalog, weights=np.linspace(1, 3, len(catalog)))
    found = sf.copula_logp(weighted, population).eval()
    np.testing.assert_allclose(found, expected * fit_weights(weighted), atol=3e-3)

    variable = sf.CensoredCopula.dist(catalog, population)
    drawn = pm.draw(variable, random_seed=1)
    assert stats.ks_2samp(drawn[:, 0], catalog.measurements.value[:, 0]).pvalue > 0.01
    others = catalog.with_measurements(replace(catalog.measurements, value=drawn))
    expected = sf.log_likelihood(others, PAIR, model=sf.ModelSpec(**PLAIN))
    np.testing.assert_allclose(pm.logp(variable, drawn).eval(), expected, atol=2e-3)


def test_a_draw_that_the_selection_would_never_list_is_a_gap():
    """A prior has such draws, and `pm.sample_prior_predictive` must get past them."""
    catalog = flux_limited(200, 5)
    is_hopeless = np.arange(len(catalog)) < 3
    population = own_population(catalog)
    population = replace(population, lg_peak=population.lg_peak - 6 * is_hopeless[:, None])
    drawn = pm.draw(sf.CensoredCopula.dist(catalog, population), random_seed=1)
    assert np.isnan(drawn[is_hopeless]).all()
    assert (drawn[~is_hopeless, 1] > catalog.selection.above[~is_hopeless, 1]).all()


@pytest.mark.parametrize("errors", ["none", "mass", "correlated"])
def test_the_built_model_has_the_exact_likelihood_and_its_gradient(errors):
    catalog = flux_limited(150, 6)
    lg_errors = catalog.measurements.value * 0.2
    data = replace(catalog.measurements, error=lg_errors, dex=False)
    catalog = replace(
        catalog,
        measurements=data,
        lg_mass_error=np.full(len(catalog), 0.1),
        selection=replace(catalog.selection, below=catalog.selection.above * 30, width=0.03),
        surveys=Surveys(["a", "b"], np.arange(len(catalog)) % 2, [[0, 0], [0, 0.1]]),
    )
    if errors == "correlated":
        catalog = replace(catalog, error_correlations=[ErrorCorrelation(("SFR", "MHI"), 0.4)])
    model = sf.build_model(catalog, sf.ModelSpec(outliers=False, mass_errors=errors == "mass"))
    flat = sf.inference.FlatModel(model)
    [mode, *_] = find_modes(catalog, model.spec)
    position = flat.position(mode.values)
    pointwise = flat.flatten(model.logp(model.observed_RVs, sum=False))
    [found] = flat.evaluate(pointwise, position[None])
    expected = sf.log_likelihood(catalog, mode.values, model=model.spec)
    np.testing.assert_allclose(found[0], expected, atol=0.01)

    total = pointwise[0].sum()
    step = 1e-5 * np.random.default_rng(0).standard_normal(len(position))
    [ends] = flat.evaluate([total], np.array([position - step, position + step]))
    gradient = pm.pytensorf.gradient(total, [flat.x]).eval({flat.x: position})
    assert gradient @ step == pytest.approx(np.diff(ends)[0] / 2, rel=2e-3)
    assert len(sf.inference.Quadrature(flat).measurements()) == 1


def test_an_offset_between_surveys_is_recovered_and_leaves_the_population_alone():
    catalog = flux_limited(12000, 7)
    index = np.arange(len(catalog)) % 2
    factor = 10 ** (index[:, None] * [0.0, 0.15])
    catalog = replace(
        catalog,
        measurements=replace(catalog.measurements, value=catalog.measurements.value * factor),
        selection=Selection(catalog.selection.above * factor),
        surveys=Surveys(["deep", "wide"], index, [[0, 0], [0, 0.3]]),
    )
    mode = assert_recovers(catalog, sf.ModelSpec(**PLAIN))
    error = mode.draws(200)["calibration_offset"][:, 0, 1].std()
    assert error < 0.04
    np.testing.assert_allclose(mode.values["calibration_offset"], [[0, 0.15]], atol=3 * error)


def test_weights_undo_a_selection_whatever_their_scale():
    rng = np.random.default_rng(8)
    x = rng.uniform(-1, 1, 6000)
    lg = 0.4 * x + rng.normal(0, 0.4, len(x))
    chance = np.clip(10 ** (0.75 * (lg - 1)), 0, 1)
    kept = rng.random(len(x)) < chance
    data = Measurements(10 ** lg[kept, None], 0.0, Kind.DETECTED, False)
    spec = sf.ModelSpec(variables=["MHI"], **PLAIN)
    modes = [
        find_modes(sf.Catalog(["MHI"], 10 + x[kept], data, weights=scale / chance[kept]), spec)[0]
        for scale in (1.0, 1e-7)
    ]
    np.testing.assert_allclose(modes[0].precision, modes[1].precision, rtol=1e-3, atol=1e-2)
    assert modes[0].values["lg_peak"][0] == pytest.approx(0.0, abs=0.05)
    assert np.average(lg[kept] - 0.4 * x[kept]) > 0.2


def test_a_quiescent_population_is_refused_only_if_the_selection_hides_it():
    spec = sf.ModelSpec(lognormal=True, outliers=False, quiescent=True)
    catalog = flux_limited(3000, 9).with_variables(["MHI"])
    shallow = catalog.subset(catalog.selection.above[:, 0] > 3)
    with pytest.raises(sf.InputError, match="hides any quiescent population"):
        for_selection(shallow, spec.for_catalog(shallow))

    values = catalog.measurements.value.copy()
    values[::5] /= 100
    deep = replace(
        catalog,
        measurements=replace(catalog.measurements, value=values),
        selection=Selection(np.full(values.shape, 1e-3)),
    )
    assert for_selection(deep, spec.for_catalog(deep)).quiescent


def test_the_prior_of_the_true_masses_is_that_of_all_galaxies():
    """Listed galaxies are massive, so a prior from them alone would put the peak too low."""
    rng = np.random.default_rng(10)
    x = rng.normal(0, 0.5, 100_000)
    lg = 1.0 * x + rng.normal(0, 0.2, len(x))
    threshold = rng.uniform(-0.4, 2.2, len(x))
    kept = lg > threshold
    catalog = sf.Catalog(
        ["MHI"],
        10 + rng.normal(x, 0.2)[kept][:8000],
        Measurements(10 ** lg[kept, None][:8000], 0.01, Kind.DETECTED, True),
        np.full(8000, 0.2),
        selection=Selection(10 ** threshold[kept, None][:8000]),
    )
    of_listed = sf.ModelSpec(**PLAIN, mass_errors=True).for_catalog(catalog)
    specs = (for_selection(catalog, of_listed), of_listed)
    right, wrong = (find_modes(catalog, spec)[0].values for spec in specs)
    assert right["lg_peak"][0] == pytest.approx(0.0, abs=0.025)
    assert right["peak_slope"][0] == pytest.approx(1.0, abs=0.05)
    assert wrong["lg_peak"][0] < -0.05


def test_the_search_finds_a_peak_that_lies_far_below_the_thresholds():
    """Most of what is listed is outliers, which a search from the data takes for the sequence."""
    rng = np.random.default_rng(11)
    size = 150_000
    x = rng.uniform(-1, 1, size)
    main = rng.gamma(0.6, 1 / 0.6, size)
    y = 10 ** (0.4 * x) * np.where(rng.random(size) < 0.13, rng.gamma(6, 3.5 / 6, size), main)
    threshold = 25 * rng.uniform(0.002, 1, size) ** (2 / 3)
    kept = y > threshold
    data = Measurements(y[kept, None], 0.01, Kind.DETECTED, True)
    catalog = sf.Catalog(["MHI"], 10 + x[kept], data, selection=Selection(threshold[kept, None]))
    [mode, *_] = find_modes(catalog, sf.ModelSpec(zeros="none").for_catalog(catalog))
    assert abs(mode.values["lg_peak"][0]) < 3 * mode.draws(200)["lg_peak"].std()
