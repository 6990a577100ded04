"""Shared errors, correlated errors and uncertain covariates, on synthetic galaxies."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import sfpymc as sf
from sfpymc.catalog import ErrorCorrelation, Kind, Measurements, SharedError
from sfpymc.inference import FlatModel, Quadrature
from sfpymc.inference.pits import transforms
from sfpymc.likelihood.quadrature.latent import LatentNodes, default_counts
from sfpymc.model.build import specified_model
from sfpymc.model.choosing import choose
from sfpymc.model.latents import latents_of
from sfpymc.model.mode import find_modes

LN10 = np.log(10)
NAMES = ("A", "B", "C")
PLAIN = sf.ModelSpec(lognormal=True, outliers=False, zeros="none")
MASS_PRIOR = {"weights": [1.0], "means": [10.0], "sds": [0.5]}
PEAK = np.array([0.2, -0.3, 0.5])
SLOPE = np.array([0.7, 0.3, 1.4])
WIDTH = np.array([0.2, 0.25, 0.15])
CORRELATION = np.array([[1, 0.5, -0.2], [0.5, 1, 0.3], [-0.2, 0.3, 1]])
GAUSSIAN = {
    "lg_peak": PEAK,
    "peak_slope": SLOPE,
    "lg_shape": -2 * np.log10(LN10 * WIDTH),
    "shape_slope": np.zeros(3),
    "correlation": CORRELATION,
}
D, U, L, M = Kind.DETECTED, Kind.UPPER_LIMIT, Kind.LOWER_LIMIT, Kind.MISSING
KINDS = np.array([[D, D, D], [D, U, D], [U, U, D], [D, M, L], [M, M, U], [U, L, U]])


def in_dex(lg_mass, lg_y, error, kind=D, **more):
    data = Measurements(10**lg_y, error, kind, True).with_gaps(np.equal(kind, M))
    return sf.Catalog(NAMES[: lg_y.shape[1]], lg_mass, data, **more)


def few_galaxies(**more):
    rng = np.random.default_rng(0)
    x = rng.normal(0, 0.5, len(KINDS))
    lg_y = PEAK + SLOPE * x[:, None] + rng.normal(0, 0.25, KINDS.shape)
    return in_dex(10 + x, lg_y, rng.uniform(0.05, 0.2, KINDS.shape), KINDS, **more)


def conditional(mean, covariance, known, values):
    """The mean and the covariance of a Gaussian's other elements, given some."""
    gain = covariance[~known][:, known] @ np.linalg.inv(covariance[known][:, known])
    left = covariance[~known][:, ~known] - gain @ covariance[known][:, ~known]
    return mean[~known] + gain @ (values - mean[known]), left


def censored_gaussian(mean, covariance, values, kinds):
    """The log-likelihood of detections, limits and gaps in lg y, as a density in y."""
    seen = kinds != M
    mean, covariance, values, kinds = (
        mean[seen],
        covariance[seen][:, seen],
        values[seen],
        kinds[seen],
    )
    found = kinds == D
    logp = -np.log(LN10 * 10 ** values[found]).sum()
    if found.any():
        normal = stats.multivariate_normal(mean[found], covariance[found][:, found])
        logp += normal.logpdf(values[found])
    if not found.all():
        mean, covariance = conditional(mean, covariance, found, values[found])
        sign = np.where(kinds[~found] == U, 1, -1)
        normal = stats.multivariate_normal(sign * mean, covariance * np.outer(sign, sign), seed=0)
        logp += normal.logcdf(sign * values[~found])
    return logp


def given_the_mass(catalog, i, mass_errors, width=WIDTH):
    """The Gaussian of one galaxy's measured lg y, given its measured mass."""
    with_x = np.r_[1, SLOPE]
    covariance = 0.5**2 * np.outer(with_x, with_x)
    errors = np.nan_to_num(catalog.measurements.error[i])
    noise = np.eye(3)
    for each in catalog.error_correlations:
        j, k = map(NAMES.index, each.between)
        noise[j, k] = noise[k, j] = each.value[i]
    covariance[1:, 1:] += CORRELATION * np.outer(width, width) + noise * np.outer(errors, errors)
    covariance[0, 0] += catalog.lg_mass_error[i] ** 2 if mass_errors else 0.0
    for each in catalog.shared_errors:
        moved = each.error[i] * np.array([each.powers.get(name, 0) for name in ("mass", *NAMES)])
        covariance += np.outer(moved, moved)
    return conditional(np.r_[10, PEAK], covariance, np.arange(4) == 0, catalog.lg_mass[[i]])


DISTANCE = SharedError("distance", [0.06, 0.1, 0.02, 0, 0.06, 0.06], {"mass": 2, "A": 2, "B": 1})
DUST = SharedError("dust", 0.1, {"A": 1, "C": -1.5})
PAIR = ErrorCorrelation(("A", "B"), [0.7, -0.95, 0.5, 0.5, 0.5, -0.4])
CHAIN = [ErrorCorrelation(("A", "B"), 0.6), ErrorCorrelation(("C", "B"), -0.5)]
CASES = {
    "a distance": ([DISTANCE], [], False),
    "a distance and mass errors": ([DISTANCE], [], True),
    "an error that leaves the mass": ([DUST], [], False),
    "a pair": ([], [PAIR], False),
    "two pairs": ([], CHAIN, False),
    "all together": ([DISTANCE, DUST], [PAIR], True),
}


@pytest.mark.parametrize(("shared", "pairs", "mass_errors"), CASES.values(), ids=CASES)
def test_gaussian_galaxies_agree_with_the_closed_form(shared, pairs, mass_errors):
    errors = np.full(len(KINDS), 0.08)
    catalog = few_galaxies(lg_mass_error=errors, shared_errors=shared, error_correlations=pairs)
    spec = PLAIN.replace(mass_errors=mass_errors, mass_prior=MASS_PRIOR)
    lg_y = np.log10(catalog.measurements.value)
    exact = [
        censored_gaussian(*given_the_mass(catalog, i, mass_errors), lg_y[i], kinds)
        for i, kinds in enumerate(KINDS)
    ]
    np.testing.assert_allclose(sf.log_likelihood(catalog, GAUSSIAN, model=spec), exact, atol=0.002)


@pytest.mark.parametrize("seed", range(6))
def test_random_errors_about_tight_relations_agree_with_the_closed_form(seed):
    rng = np.random.default_rng(seed)
    width = WIDTH * rng.uniform(0.1, 0.5)
    values = GAUSSIAN | {"lg_shape": -2 * np.log10(LN10 * width)}
    powers = dict(zip(("mass", *NAMES), rng.integers(-1, 3, 4), strict=True))
    design = few_galaxies(
        shared_errors=[SharedError("random", rng.uniform(0, 0.1, 6), powers)],
        error_correlations=[
            ErrorCorrelation(rng.permutation(NAMES)[:2], rng.uniform(-0.97, 0.97, 6))
        ],
    )
    spec = PLAIN.replace(mass_prior=MASS_PRIOR)
    catalog = sf.model.simulate(design, values, model=spec, seed=rng)
    data = catalog.measurements
    exact = [
        censored_gaussian(*given_the_mass(catalog, i, False, width), np.log10(data.value[i]), kinds)
        for i, kinds in enumerate(data.kind)
    ]
    np.testing.assert_allclose(sf.log_likelihood(catalog, values, model=spec), exact, atol=0.003)


def test_a_variable_on_a_linear_scale_has_the_likelihood_of_a_logarithm():
    unit = np.array([1, 1e-8, 1])
    catalog = few_galaxies(shared_errors=[DISTANCE], error_correlations=[PAIR])
    data = catalog.measurements
    as_linear = Measurements(np.log10(data.value) * unit, data.error * unit, data.kind, False)
    linear = replace(
        catalog,
        measurements=data.replaced(unit < 1, as_linear),
        scales=["log", "linear", "log"],
        shared_errors=[replace(DISTANCE, powers=DISTANCE.powers | {"B": unit[1]})],
    )
    values = GAUSSIAN | {"lg_peak": PEAK * unit, "peak_slope": SLOPE * unit}
    values["lg_shape"] = GAUSSIAN["lg_shape"] - 2 * np.log10(unit)
    spec = PLAIN.replace(mass_prior=MASS_PRIOR)
    jacobian = np.where(data.kind[:, 1] == D, np.log(LN10 * data.value[:, 1] / unit[1]), 0.0)
    wanted = sf.log_likelihood(catalog, GAUSSIAN, model=spec) + jacobian
    np.testing.assert_allclose(sf.log_likelihood(linear, values, model=spec), wanted, atol=0.002)
    detected = [each.subset([0] * 5) for each in (catalog, linear)]
    drawn = sf.model.simulate(detected[0], GAUSSIAN, model=spec, seed=1).measurements.value
    found = sf.model.simulate(detected[1], values, model=spec, seed=1).measurements.value
    np.testing.assert_allclose(found[:, 1], np.log10(drawn[:, 1]) * unit[1], rtol=1e-5)


def test_pits_are_those_of_the_closed_form():
    catalog = few_galaxies(shared_errors=[DISTANCE], error_correlations=[PAIR]).subset([0])
    spec = PLAIN.replace(mass_prior=MASS_PRIOR).for_catalog(catalog)
    found = transforms(catalog, spec, {name: x[None] for name, x in GAUSSIAN.items()})
    mean, covariance = given_the_mass(catalog, 0, False)
    residuals = np.log10(catalog.measurements.value[0]) - mean
    alone = stats.norm.cdf(residuals / np.sqrt(covariance.diagonal()))
    in_turn = stats.norm.cdf(np.linalg.solve(np.linalg.cholesky(covariance), residuals))
    np.testing.assert_allclose([each.low[0, 0] for each in found.alone], alone, atol=0.003)
    np.testing.assert_allclose([each.low[0, 0] for each in found.in_turn], in_turn, atol=0.003)


GAMMAS = {
    "lg_peak": np.array([0.0, 0.3]),
    "peak_slope": np.array([0.8, 0.4]),
    "lg_shape": np.array([0.4, 0.6]),
    "shape_slope": np.array([-0.2, 0.1]),
    "correlation": np.array([[1, 0.4], [0.4, 1]]),
    "zero_logit": np.array(-1.5),
    "zero_slope": np.array(0.8),
}
WITH_ZEROS = sf.ModelSpec(outliers=False, mass_prior=MASS_PRIOR)


def with_linear_errors(rho, c=0.0, dex=False, **more):
    values = np.array([[1.3, 2.9], [-0.2, 0.3], [0.9, 2.0], [0.9, 1.2], [3.0, 0.7]])
    kinds = np.array([[D, D], [D, D], [U, D], [U, U], [D, L]])
    errors = np.hypot([0.3, 0.4], c * np.where(kinds == U, 0, values))
    errors[:, 1] = 0.15 if dex else errors[:, 1]
    data = Measurements(values, errors, kinds, [False, dex], c)
    pair = ErrorCorrelation(("A", "B"), rho)
    return sf.Catalog(NAMES[:2], np.linspace(9.7, 10.3, 5), data, error_correlations=[pair], **more)


def plain_integral(catalog, i, x, lg_factors=(0.0, 0.0)):
    """One galaxy's likelihood under GAMMAS: a sum over a grid of scores, with bivariate noise."""
    data = catalog.measurements[i]
    rho = catalog.error_correlations[0].value[i]

    def response(first, second):
        scores = []
        heights = []
        for k, y in enumerate((first, second)):
            if data.dex[k]:
                with np.errstate(divide="ignore"):
                    scores.append(np.minimum(np.log10(data.value[k] / y) / data.error[k], 50))
                heights.append(1 / (LN10 * data.value[k] * data.error[k]))
            else:
                sigma = np.hypot((0.3, 0.4)[k], data.proportional[k] * y)
                scores.append((data.value[k] - y) / sigma)
                heights.append(1 / sigma)
        a, b = scores
        rest = np.sqrt(1 - rho**2)
        if tuple(data.kind) == (U, U):
            t, w = np.polynomial.legendre.leggauss(24)  # Plackett's formula
            r = rho * (t[:, None, None] + 1) / 2
            density = np.exp(-(a**2 - 2 * r * a * b + b**2) / (2 * (1 - r**2))) / np.sqrt(1 - r**2)
            return stats.norm.cdf(a) * stats.norm.cdf(b) + rho * density.T.dot(w).T / (4 * np.pi)
        if data.kind[0] == U:
            return heights[1] * stats.norm.pdf(b) * stats.norm.cdf(a, rho * b, rest)
        other = stats.norm.pdf(b, rho * a, rest) * heights[1]
        if data.kind[1] == L:
            other = stats.norm.sf(b, rho * a, rest)
        return heights[0] * stats.norm.pdf(a) * other

    z = np.linspace(-5, 5, 101)
    shape = 10 ** (GAMMAS["lg_shape"] + GAMMAS["shape_slope"] * x)
    peak = 10 ** (GAMMAS["lg_peak"] + GAMMAS["peak_slope"] * x + lg_factors)
    y = stats.gamma.ppf(stats.norm.cdf(z)[:, None], shape) * peak / shape
    weights = stats.norm.pdf(z)[:, None] * stats.norm.pdf(z, 0.4 * z[:, None], np.sqrt(0.84)) / 100
    zero = 1 / (1 + np.exp(1.5 - 0.8 * x))
    at_zero = response(np.zeros((1, 1)), np.zeros((1, 1))).item()
    return (1 - zero) * np.sum(weights * response(y[:, :1], y[:, 1:].T)) + zero * at_zero


@pytest.mark.parametrize(
    ("rho", "c", "dex", "tolerance"),
    [
        (0.6, 0, False, 0.002),
        (-0.9, 0, False, 0.002),
        (0.7, 0, True, 0.002),
        (0.6, 0.2, False, 0.005),
        (0.9, 0.3, False, 0.015),
    ],
)
def test_correlated_linear_errors_agree_with_a_plain_integral(rho, c, dex, tolerance):
    catalog = with_linear_errors(rho, c, dex)
    exact = [plain_integral(catalog, i, x) for i, x in enumerate(catalog.lg_mass - 10)]
    found = sf.log_likelihood(catalog, GAMMAS, model=WITH_ZEROS)
    np.testing.assert_allclose(found, np.log(exact), atol=tolerance)


def test_a_distance_beside_correlated_linear_errors_agrees_with_a_plain_integral():
    distance = SharedError("distance", 0.07, {"mass": 2, "A": 2, "B": 1})
    catalog = with_linear_errors(0.6, shared_errors=[distance])
    deltas = 0.07 * np.linspace(-4.5, 4.5, 13)
    exact = []
    for i, measured in enumerate(catalog.lg_mass - 10):
        weights = stats.norm.pdf(deltas, 0, 0.07) * stats.norm.pdf(measured - 2 * deltas, 0, 0.5)
        each = [plain_integral(catalog, i, measured - 2 * x, (2 * x, x)) for x in deltas]
        exact.append(np.average(each, weights=weights))
    found = sf.log_likelihood(catalog, GAMMAS, model=WITH_ZEROS)
    np.testing.assert_allclose(found, np.log(exact), atol=0.002)


def test_a_fit_refines_the_nodes_and_their_own_rules():
    distance = SharedError("distance", 0.07, {"mass": 2, "A": 2, "B": 1})
    catalog = with_linear_errors([0.6, 0.9, -0.8, 0.0, 0.5], shared_errors=[distance])
    model = sf.build_model(catalog, WITH_ZEROS)
    flat = FlatModel(model)
    position = flat.position(GAMMAS)[None]
    there = {name: flat.variables(position)[name][0] for name in GAMMAS}
    exact = sf.log_likelihood(catalog, there, model=WITH_ZEROS)
    quadrature = Quadrature(flat)

    def errors():
        return abs(flat.evaluate(quadrature.nodes[0].outputs, position)[0][0] - exact)

    assert errors().max() < 0.01
    quadrature.thin()
    coarse = quadrature.state()
    largest = errors().max()
    assert not quadrature.mend(position)
    assert quadrature.error == pytest.approx(largest, abs=0.01)
    assert errors().max() < 0.005
    assert quadrature.mend(position)
    quadrature.restore(coarse)
    assert errors().max() == largest

    with pytest.raises(sf.InputError, match="simulate"):
        pm.draw(model["measurements"], mode="FAST_COMPILE")
    with pytest.raises(sf.InputError, match="copy of a model"):
        FlatModel(model.copy())


def test_the_parts_refuse_errors_that_they_would_leave_out():
    population = sf.Population(lg_peak=PEAK, lg_shape=0.0)
    with pytest.raises(sf.InputError, match="shared or correlated"):
        sf.copula_logp(few_galaxies(shared_errors=[DUST]), population)
    with pm.Model(), pytest.raises(sf.InputError, match="shared or correlated"):
        sf.CensoredCopula("y", few_galaxies(error_correlations=[PAIR]), population)


def axes(catalog, spec=PLAIN):
    return np.count_nonzero(default_counts(latents_of(catalog, spec)) > 1, axis=1).tolist()


def test_a_galaxy_has_only_the_axes_that_it_needs():
    assert axes(few_galaxies()) == [0] * 6
    assert axes(few_galaxies(shared_errors=[DISTANCE])) == [1, 1, 1, 0, 1, 1]
    assert axes(few_galaxies(error_correlations=[PAIR])) == [1, 1, 1, 0, 0, 1]
    alike = SharedError("alike", 0.05, {"A": 2, "C": -3})
    assert axes(few_galaxies(shared_errors=[DUST, alike])) == [1] * 6
    many = [SharedError(f"error {i}", 0.05, {"A": 1, "B": i, "C": i**2}) for i in range(8)]
    assert axes(few_galaxies(shared_errors=many, error_correlations=CHAIN)) == [3, 3, 3, 2, 1, 3]


def test_too_many_latents_are_refused():
    rng = np.random.default_rng(1)
    columns = {f"c{i}": rng.normal(size=40) for i in range(6)}
    catalog = in_dex(rng.normal(10, 0.5, 40), np.zeros((40, 1)), 0.1, columns=columns)
    spec = PLAIN.replace(covariates=[{"name": name, "error": 0.1} for name in columns])
    with pytest.raises(sf.InputError, match=r"row 1: this galaxy has 6 .* limit is 5"):
        sf.build_model(catalog, spec)


def test_a_grid_of_nodes_knows_its_counts_and_has_a_normals_moments():
    counts = np.random.default_rng(2).choice([1, 3, 5, 17], (20, 3))
    nodes = LatentNodes.of(counts)
    np.testing.assert_array_equal(nodes.counts, counts)
    for j, k in np.ndindex(3, 3):
        moment = np.bincount(nodes.owner, nodes.weight * nodes.offset[:, j] * nodes.offset[:, k])
        np.testing.assert_allclose(moment, (j == k) & (counts[:, j] > 1), atol=1e-4)


def assert_recovered(mode, truth):
    draws = mode.draws(200)
    for name, value in truth.items():
        misses = abs(mode.values[name] - value) - 3.3 * draws[name].std(axis=0)
        assert misses.max() <= 1e-9, (name, mode.values[name])


def censored(lg_mass, lg_y, error, limits, **more):
    kind = np.where(lg_y < limits, U, D)
    return in_dex(lg_mass, np.maximum(lg_y, limits), error, kind, **more)


def test_a_shared_distance_error_makes_no_correlation_and_flattens_no_slope():
    rng = np.random.default_rng(3)
    x = rng.normal(0, 0.35, 600)
    lg_y = x[:, None] * [0.3, 0.4] + rng.normal(0, 0.15, (600, 2))
    delta = rng.normal(0, 0.15 / LN10, 600)
    seen = rng.normal(lg_y + 2 * delta[:, None], 0.04)
    distance = SharedError("distance", 0.15 / LN10, {"mass": 2, "A": 2, "B": 2})
    catalog = censored(10 + x + 2 * delta, seen, 0.04, -0.2, shared_errors=[distance])
    assert_recovered(choose(catalog).modes[0], {"correlation": np.eye(2), "peak_slope": [0.3, 0.4]})
    ignoring = replace(catalog, shared_errors=())
    [mode, *_] = find_modes(ignoring, PLAIN.for_catalog(ignoring))
    assert mode.values["correlation"][0, 1] > 0.15
    assert mode.values["peak_slope"][0] > 0.35


@pytest.mark.parametrize("dex", [True, False])
def test_correlated_errors_are_told_from_correlated_galaxies(dex):
    rng = np.random.default_rng(4)
    x = rng.uniform(-0.5, 0.5, 600)
    lg_y = 0.5 * x[:, None] + rng.normal(0, 0.15, (600, 2))
    noise = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 600)
    seen = 10 ** (lg_y + 0.15 * noise) if dex else 10**lg_y + 0.35 * noise
    data = Measurements(
        np.maximum(seen, 0.6), 0.15 if dex else 0.35, np.where(seen < 0.6, U, D), dex
    )
    pair = ErrorCorrelation(("A", "B"), 0.8)
    catalog = sf.Catalog(NAMES[:2], 10 + x, data, error_correlations=[pair])
    [mode, *_] = find_modes(catalog, PLAIN.for_catalog(catalog))
    lg_shape = -2 * np.log10(LN10 * 0.15)
    assert_recovered(mode, {"correlation": np.eye(2), "lg_peak": 0.0, "lg_shape": lg_shape})
    [mode, *_] = find_modes(replace(catalog, error_correlations=()), mode.spec)
    assert mode.values["correlation"][0, 1] > 0.4


def test_simulated_galaxies_have_the_covariance_of_the_closed_form():
    catalog = few_galaxies(shared_errors=[DISTANCE, DUST], error_correlations=[PAIR])
    copies = catalog.subset(np.zeros(20_000, int))
    spec = PLAIN.replace(mass_prior=MASS_PRIOR)
    lg_y = np.log10(sf.model.simulate(copies, GAUSSIAN, model=spec, seed=5).measurements.value)
    mean, covariance = given_the_mass(catalog, 0, False)
    np.testing.assert_allclose(lg_y.mean(axis=0), mean, atol=0.008)
    np.testing.assert_allclose(np.cov(lg_y.T), covariance, atol=0.003)


def test_uncertain_covariates_agree_with_the_closed_form():
    """The Gaussian is that of the measured mass, two covariates and three variables."""
    with_mass = np.array([0.6, -0.4])
    scatter = np.array([[0.04, 0.02], [0.02, 0.09]])
    slopes = np.array([[0.8, -0.3, 0.0], [0.2, 0.4, -0.5]])
    columns = {
        "u": np.array([0.1, np.nan, -0.2, np.nan, 0.5, 0.0]),
        "e_u": np.array([0.1, np.nan, 0.0, np.nan, 0.3, 0.05]),
        "v": np.array([0.3, 0.1, -0.2, np.nan, np.nan, 0.4]),
    }
    catalog = few_galaxies(columns=columns, lg_mass_error=np.full(6, 0.15))
    prior = {"names": ["u", "v"], "pivot": 10, "covariance": scatter.tolist()}
    prior["coefficients"] = [[0, with_mass[0], 0], [0, with_mass[1], 0]]
    spec = PLAIN.replace(
        covariates=[{"name": "u", "error": "e_u", "reference": 0.2}, {"name": "v", "reference": 0}],
        covariate_prior=prior,
        mass_errors=True,
        mass_prior=MASS_PRIOR,
    )
    from_x = np.r_[1, with_mass, SLOPE + with_mass @ slopes]
    from_scatter = np.hstack([np.zeros((2, 1)), np.eye(2), slopes])
    true = 0.25 * np.outer(from_x, from_x) + from_scatter.T @ scatter @ from_scatter
    true[3:, 3:] += CORRELATION * np.outer(WIDTH, WIDTH)
    exact = []
    for i, kinds in enumerate(KINDS):
        errors = np.r_[0.15, columns["e_u"][i], 0, catalog.measurements.error[i]]
        values = np.array([catalog.lg_mass[i], columns["u"][i], columns["v"][i]])
        mean, covariance = conditional(
            np.r_[10, 0, 0, PEAK - 0.2 * slopes[0]],
            true + np.diag(np.nan_to_num(errors) ** 2),
            np.r_[~np.isnan(values), False, False, False],
            values[~np.isnan(values)],
        )
        lg_y = np.log10(catalog.measurements.value[i])
        exact.append(censored_gaussian(mean[-3:], covariance[-3:, -3:], lg_y, kinds))
    found = sf.log_likelihood(catalog, GAUSSIAN | {"covariate_slope": slopes}, model=spec)
    np.testing.assert_allclose(found, exact, atol=0.002)

    flat = FlatModel(specified_model(catalog, spec))
    position = flat.position(GAUSSIAN | {"covariate_slope": slopes})[None]
    quadrature = Quadrature(flat)
    quadrature.mend(position)
    [[found]] = flat.evaluate(quadrature.nodes[0].outputs, position)
    np.testing.assert_allclose(found, exact, atol=0.01)


def test_errors_and_gaps_in_a_covariate_do_not_flatten_its_slope():
    rng = np.random.default_rng(6)
    x = rng.normal(0, 0.5, 1500)
    true = 0.6 * x - 0.3 * x**2 + rng.normal(0, 0.2, 1500)
    lg_y = rng.normal(0.5 * x + true, np.hypot(0.2, 0.05))
    measured = np.where(rng.random(1500) < 0.3 - 0.3 * x, np.nan, rng.normal(true, 0.15))
    catalog = censored(10 + x, lg_y[:, None], 0.05, -0.7, columns={"size": measured})
    spec = PLAIN.replace(covariates=[{"name": "size", "error": 0.15, "reference": 0}])
    spec = spec.for_catalog(catalog)
    assert sf.ModelSpec.model_validate_json(spec.model_dump_json()) == spec
    assert "Prior of the true covariates: size ~ Normal" in spec.describe()
    [mode, *_] = find_modes(catalog, spec)
    assert_recovered(mode, {"covariate_slope": 1.0, "peak_slope": 0.5, "lg_peak": 0.0})
    [mode, *_] = find_modes(catalog, PLAIN.replace(covariates=["size"]).for_catalog(catalog))
    assert mode.values["covariate_slope"].item() < 0.85


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"u": [1.0, 2, 3, 4, 5, np.nan], "e_u": [0.1] * 6}, "5 values of the covariate"),
        ({"u": [1.0, 2, 3, 4, 5, 6], "e_u": [0.1, np.nan] * 3}, "row 2, column 'e_u'"),
        ({"u": [1.0, 2, 3, 4, 5, 6]}, "no column 'e_u'"),
    ],
)
def test_a_covariate_that_cannot_be_modelled_is_refused(columns, message):
    spec = sf.ModelSpec(covariates=[{"name": "u", "error": "e_u"}])
    with pytest.raises(sf.InputError, match=message):
        spec.for_catalog(few_galaxies(columns=columns))
