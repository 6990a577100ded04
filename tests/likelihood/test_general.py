"""Marginals of any kind, against SciPy's distributions and the compiled families."""

import numpy as np
import pymc as pm
import pytest
import reference
from scipy import integrate, special, stats

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.catalog.scales import LOGARITHMIC, Linear, scales_of, with_scales
from sfpymc.likelihood import log_likelihood
from sfpymc.likelihood.general.integral import converge, evaluate, improve
from sfpymc.likelihood.general.nodes import Galaxies
from sfpymc.likelihood.general.population import arranged, matrix

LN10 = np.log(10)
SCORES = np.arange(-7.5, 7.6, 0.5)


def two_peaks(mu, width):
    components = [pm.Normal.dist(0.0 * mu, 0.4), pm.Normal.dist(mu, width)]
    return pm.Mixture.dist([0.95, 0.05], components)


# Each marginal, SciPy's version of it, and whether that is a distribution of lg y.
CASES = {
    "t": (sf.LgStudentT(nu=4, mu=0.1, sigma=0.3), stats.t(4, 0.1, 0.3), True),
    "Cauchy": (sf.LgStudentT(nu=1, mu=0, sigma=0.1), stats.t(1, 0, 0.1), True),
    "narrow": (sf.LgStudentT(nu=30, mu=-0.2, sigma=0.003), stats.t(30, -0.2, 0.003), True),
    "skew": (sf.LgSkewNormal(mu=0.3, sigma=0.6, alpha=-5), stats.skewnorm(-5, 0.3, 0.6), True),
    "Weibull": (sf.PyMCMarginal(pm.Weibull, alpha=0.7, beta=1), stats.weibull_min(0.7), False),
    "uniform": (sf.PyMCMarginal(pm.Uniform, lower=0.2, upper=3), stats.uniform(0.2, 2.8), False),
}


def survey(rng, true, *, astray=0.0):
    """Entries of every kind about some true values: precise, noisy, in dex, exact and absent."""
    true = np.clip(true, 1e-6, 1e6) * (true > 0) * 10 ** rng.uniform(-astray, astray, true.shape)
    kind = rng.choice(list(Kind), true.shape, p=[0.1, 0.45, 0.3, 0.15])
    dex = (rng.random(true.shape) < 0.3) & (true > 0)
    error = 10 ** rng.uniform(-2.5, 0, true.shape)
    error[(rng.random(true.shape) < 0.1) & ~dex & (true > 0)] = 0.0
    noise = error * rng.standard_normal(true.shape)
    value = np.where(dex, true * 10**noise, true + noise)
    value *= np.select([kind == Kind.UPPER_LIMIT, kind == Kind.LOWER_LIMIT], [1.3, 0.8], 1.0)
    c = np.where(dex | (error == 0) | (rng.random(true.shape) < 0.7), 0.0, 0.2)
    error = np.hypot(error, np.where(kind == Kind.UPPER_LIMIT, 0.0, c * value))
    return Measurements(np.where(kind == Kind.MISSING, np.nan, value), error, kind, dex, c)


def plain_nodes(entry, scipy, is_lg):
    """Scores and log weights on Gauss–Legendre panels between many quantiles, in ln y."""
    value, error, kind, dex, _ = entry
    if kind == Kind.DETECTED and error == 0:
        u, log_weight = np.log([value]), -np.log([value])
    else:
        edges = np.append(
            scipy.ppf(special.ndtr(SCORES[SCORES < 0])),
            scipy.isf(special.ndtr(SCORES[SCORES <= 0])),
        )
        edges = LN10 * edges if is_lg else np.log(edges)
        steps = np.arange(-12, 12.1, 1.0)
        near = value * 10 ** (error * steps) if dex else value + error * steps
        decades = (error or value) * np.exp(np.arange(-12.0, 12.0))
        edges = np.unique([*edges, *np.log(near[near > 0]), *np.log(decades)])
        x, w = np.polynomial.legendre.leggauss(6)
        half = np.diff(edges)[:, None] / 2
        u = (edges[:-1, None] + half * (1 + x)).ravel()
        y = np.exp(np.clip(u, -200, 200))
        log_weight = np.log(half * w).ravel() + reference.log_kernel(y, *entry)
    at = u / LN10 if is_lg else np.exp(u)
    log_weight += scipy.logpdf(at) + (-np.log(LN10) if is_lg else u)
    below, above = scipy.cdf(at), scipy.sf(at)
    z = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    kept = np.isfinite(z + log_weight)
    return z[kept], log_weight[kept]


def plain_log_likelihood(data, cases, correlation, zero_logit):
    logp = []
    for entries in np.transpose(list(data.reported().values()), (1, 2, 0)):
        seen = np.flatnonzero(entries[:, 2] != Kind.MISSING)
        with np.errstate(all="ignore"):
            grids = [plain_nodes(entries[k], *cases[k][1:]) for k in seen]
            zero = sum(reference.log_kernel(np.zeros(1), *entry)[0] for entry in entries)
        positive = reference.log_integral(grids, correlation[np.ix_(seen, seen)])
        logp.append(np.logaddexp(positive, zero + zero_logit) - np.logaddexp(0, zero_logit))
    return np.array(logp)


def prepared(data, population):
    form, blocks = arranged(population, scales_of(data))
    return Galaxies.of(data), form, matrix(form, blocks, len(data))


def by_default(data, population):
    """The log-likelihoods on the nodes that a plain `pm.sample` would use."""
    return evaluate(*prepared(data, population), np.zeros(len(data), int)).logp


@pytest.mark.parametrize("rho", [0.5, -0.97])
@pytest.mark.parametrize(
    "names", [("t", "skew"), ("Cauchy", "narrow"), ("Weibull", "uniform")], ids="+".join
)
def test_agrees_with_a_plain_integral_of_scipys_distributions(names, rho):
    rng = np.random.default_rng(1)
    cases = [CASES[name] for name in names]
    correlation = np.array([[1, rho], [rho, 1]])
    marginals = [case[0] for case in cases]
    population = sf.GeneralPopulation(marginals, correlation=correlation, zero_logit=-2.0)
    data = survey(rng, population.draw(rng, size=30))
    plain = plain_log_likelihood(data, cases, correlation, -2.0)
    np.testing.assert_allclose(log_likelihood(data, population), plain, rtol=0, atol=0.001)
    np.testing.assert_allclose(by_default(data, population), plain, rtol=0, atol=0.01)


@pytest.mark.parametrize(("d", "astray"), [(1, 2.0), (3, 0.0), (3, 1.0), (6, 0.0)])
def test_log_normals_agree_with_the_compiled_family(d, astray, random_population):
    """An unskewed skew-normal is a log-normal. The zeros are separate for three variables."""
    rng = np.random.default_rng(d)
    other = random_population(rng, 60, d, separate_zeros=d == 3)
    joint = {name: getattr(other, name) for name in ("correlation", "zero_logit", "separate_zeros")}
    lg_peak, sigma = rng.normal(0, 0.3, (60, d)), 10 ** rng.uniform(-1, 0, (60, d))
    compiled = sf.Population(
        lg_peak=lg_peak, lg_shape=-2 * np.log10(LN10 * sigma), lognormal=True, **joint
    )
    marginals = [sf.LgSkewNormal(mu=lg_peak[:, k], sigma=sigma[:, k], alpha=0) for k in range(d)]
    general = sf.GeneralPopulation(marginals, **joint)
    data = survey(rng, compiled.draw(rng), astray=astray)
    expected = log_likelihood(data, compiled)
    np.testing.assert_allclose(log_likelihood(data, general), expected, rtol=0, atol=0.005)
    np.testing.assert_allclose(by_default(data, general), expected, rtol=0, atol=0.01)


@pytest.mark.parametrize("alpha", [-300.0, -4.0, -0.05, 0.0, 0.7, 25.0])
def test_the_skew_normals_tails_are_accurate(alpha):
    marginal = sf.LgSkewNormal(mu=0.0, sigma=1.0, alpha=alpha)
    x = np.array([-45, -12, -3, -0.4, -0.01, 0.002, 0.3, 1.5, 7, 40])
    is_upper, log_tail, log_density = marginal.tail(x)
    np.testing.assert_allclose(log_density, stats.skewnorm.logpdf(x, alpha), rtol=1e-12)
    for at, side, found, height in zip(x, 2 * is_upper - 1, log_tail, log_density, strict=True):

        def ratio(lg_step, at=at, side=side, height=height):
            step = np.exp(lg_step)
            return step * np.exp(stats.skewnorm.logpdf(at + side * step, alpha) - height)

        area = integrate.trapezoid(ratio(np.linspace(-40, 3, 20_000)), dx=43 / 19_999)
        assert found == pytest.approx(height + np.log(area), rel=1e-8, abs=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_draws_have_scipys_distribution_and_the_correlation(name):
    marginal, scipy, is_lg = CASES[name]
    settings = {"correlation": [[1, 0.6], [0.6, 1]], "zero_logit": -1.0}
    true = sf.GeneralPopulation([marginal, CASES["t"][0]], **settings).draw(seed=2, size=5000)
    assert np.mean(true == 0) == pytest.approx(special.expit(-1), abs=0.02)
    true = true[true[:, 0] > 0]
    assert stats.kstest(np.log10(true[:, 0]) if is_lg else true[:, 0], scipy.cdf).pvalue > 0.001
    assert stats.spearmanr(true).statistic == pytest.approx(6 / np.pi * np.arcsin(0.3), abs=0.03)


def test_the_gradient_matches_differences():
    """The skew and one location are exactly zero, and one scale is tiny."""
    rng = np.random.default_rng(3)
    marginals = [
        sf.LgStudentT(nu=3, mu=0, sigma=0.2),
        sf.LgSkewNormal(mu=0.1, sigma=0.4, alpha=0),
        sf.PyMCMarginal(pm.Weibull, alpha=1.5, beta=1e-9),
    ]
    correlation = np.array(sf.model.DEMO_PARAMETERS["correlation"])
    logits = rng.normal(-2, 0.5, 7)
    population = sf.GeneralPopulation(
        marginals, correlation=correlation, zero_logit=logits, separate_zeros=True
    )
    units = np.array([1, 1, 1e-9])
    data = survey(rng, population.draw(rng, size=25) / units)
    errors = np.where(data.dex, data.error, data.error * units)
    data = Measurements(data.value * units, errors, data.kind, data.dex)
    galaxies, form, theta = prepared(data, population)
    levels = np.full(25, 2)
    gradient = evaluate(galaxies, form, theta, levels, by=[True] * 8).gradient
    for column, unit in enumerate(np.where(theta[0] == 1e-9, 1e-9, 1.0)):
        step = 1e-4 * unit * np.eye(theta.shape[1])[column]
        ahead, behind = (
            evaluate(galaxies, form, x, levels).logp for x in (theta + step, theta - step)
        )
        expected = (ahead - behind) / 2e-4
        np.testing.assert_allclose(gradient[:, column] * unit, expected, rtol=0.002, atol=0.002)


def test_a_narrow_second_peak_is_not_missed():
    marginal = sf.PyMCMarginal(two_peaks, lg=True, mu=-0.57, width=0.01)
    limits = np.linspace(-0.5, 1, 16)
    data = Measurements(10 ** limits[:, None], 0.0, Kind.UPPER_LIMIT, False)
    expected = np.log(0.95 * special.ndtr(limits / 0.4) + 0.05)
    population = sf.GeneralPopulation([marginal])
    np.testing.assert_allclose(by_default(data, population), expected, atol=0.01)
    np.testing.assert_allclose(log_likelihood(data, population), expected, atol=0.001)


def test_a_galaxy_far_from_both_the_zeros_and_the_marginal_gets_both_parts():
    """Each part can be the larger one, and the marginal's lies beyond the usual reach."""
    values = np.linspace(0.004, 0.012, 17)[:, None]
    data = Measurements(values, 0.001, Kind.DETECTED, False)
    compiled = sf.Population(lg_peak=0, lg_shape=0.6, lognormal=True, zero_logit=-2.0)
    marginal = sf.LgSkewNormal(mu=0, sigma=10**-0.3 / LN10, alpha=0)
    found = by_default(data, sf.GeneralPopulation([marginal], zero_logit=-2.0))
    np.testing.assert_allclose(found, log_likelihood(data, compiled), atol=0.002)


def test_parameters_out_of_range_have_no_likelihood_even_beside_zeros():
    data = Measurements([[1.0], [1.0]], 0.3, Kind.UPPER_LIMIT, False)
    population = sf.GeneralPopulation([sf.LgStudentT(nu=3, mu=0, sigma=[1, -1])], zero_logit=0.0)
    assert np.isneginf(by_default(data, population)).tolist() == [False, True]


def test_a_variable_on_a_linear_scale_has_the_distribution_itself():
    values = np.array([[1.0, -21.0], [2.0, -19.5]])
    kinds = [[Kind.MISSING, Kind.DETECTED], [Kind.MISSING, Kind.UPPER_LIMIT]]
    scales = [LOGARITHMIC, Linear(-20.0, 1.7)]
    data = with_scales(Measurements(values, 0.0, kinds, False), scales)
    marginals = [CASES["t"][0], sf.LgStudentT(nu=3, mu=-20, sigma=0.8)]
    population = sf.GeneralPopulation(marginals, zero_logit=0.0)
    scipy = stats.t(3, -20, 0.8)
    expected = [scipy.logpdf(-21), scipy.logcdf(-19.5)]
    np.testing.assert_allclose(log_likelihood(data, population), expected, atol=1e-3)
    drawn = population.draw(seed=0, size=2000, scales=scales)
    assert stats.kstest(drawn[:, 1], scipy.cdf).pvalue > 0.001


def test_checking_refines_coarse_nodes_and_reports_their_error():
    rng = np.random.default_rng(5)
    population = sf.GeneralPopulation([CASES["t"][0]])
    galaxies, form, theta = prepared(survey(rng, population.draw(rng, size=40)), population)
    coarse = np.full(40, -3)
    levels, errors = improve(galaxies, form, [theta], coarse)
    exact = converge(galaxies, form, theta).logp
    assert abs(errors).max() > 0.01
    np.testing.assert_allclose(evaluate(galaxies, form, theta, levels).logp, exact, atol=0.001)


def test_a_tail_that_is_lost_to_rounding_is_refused_where_it_matters():
    """PyMC takes this upper tail as 1 − F, which is 0 from about 8 sigma on."""
    marginals = [sf.PyMCMarginal(pm.Gamma, alpha=2, beta=2), CASES["t"][0]]
    data = Measurements([[40.0, 1.0]], 0.01, Kind.DETECTED, False)
    assert np.isfinite(log_likelihood(data, sf.GeneralPopulation(marginals))).all()
    population = sf.GeneralPopulation(marginals, correlation=[[1, 0.5], [0.5, 1]])
    with pytest.raises(sf.InputError, match="lost to rounding"):
        log_likelihood(data, population)
    galaxies, form, theta = prepared(data, population)
    assert abs(improve(galaxies, form, [theta], np.zeros(1, int))[1]).max() > 0.01


def likelihood_of(*marginals, **settings):
    data = Measurements([[1.0], [2.0]], 0.1, Kind.DETECTED, False)
    return log_likelihood(data, sf.GeneralPopulation(marginals, **settings))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: likelihood_of(pm.Weibull.dist(1, 1)), r"PyMCMarginal\(pm.Weibull"),
        (lambda: likelihood_of(CASES["t"][0], CASES["t"][0]), "1 variables, but 2 marginals"),
        (lambda: likelihood_of(sf.LgStudentT(nu=3, mu=[0, 0, 0], sigma=1)), "3 by 1 values"),
        (lambda: likelihood_of(sf.LgStudentT(nu=3, mu=np.eye(2), sigma=1)), "one for each galaxy"),
        (lambda: likelihood_of(sf.LgStudentT(nu=3, mu=0, sigma=-1)), "out of range"),
        (lambda: likelihood_of(sf.PyMCMarginal(pm.Weibull, alpha=-1, beta=1)), "out of range"),
        (lambda: likelihood_of(sf.PyMCMarginal(two_peaks, mu=1, width=1)), "add lg=True"),
        (lambda: sf.PyMCMarginal(pm.Weibull.dist(1, 1)), "its parameters apart"),
        (lambda: sf.PyMCMarginal(pm.Weibull, shape=1), "Weibull does not take shape"),
        (lambda: sf.PyMCMarginal(pm.Poisson, mu=1), "must be a continuous"),
        (lambda: sf.PyMCMarginal(pm.SkewNormal, mu=0, sigma=1, alpha=1), "Use sfpymc.LgSkew"),
        (lambda: sf.PyMCMarginal(pm.Pareto, alpha=2, m=pm.HalfNormal.dist()), "m sets an end"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(sf.InputError, match=message):
        mistake()
