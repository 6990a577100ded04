"""The guided sampler, on densities whose moments are known."""

import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sfpymc as sf
from sfpymc import _cores
from sfpymc.inference import Automatic, Target
from sfpymc.inference.approximation import Gaussian
from sfpymc.inference.diagnostics import Mixing, clustered_ess
from sfpymc.inference.guided import chain as chain_module
from sfpymc.inference.guided import surrogate as surrogate_module
from sfpymc.inference.guided import trend as trend_module
from sfpymc.inference.guided.blend import Blend
from sfpymc.inference.guided.chain import WALKERS, Care, Chain
from sfpymc.inference.guided.moves import Guide, Points
from sfpymc.inference.guided.reweighting import reweighted
from sfpymc.inference.guided.surrogate import Surrogate
from sfpymc.inference.guided.trend import Trend
from sfpymc.likelihood.quadrature import policy
from sfpymc.model.build import specified_model

ROUND = Gaussian(np.zeros(3), np.eye(3))


def banana(x):
    """x0 is the log of a Gamma(2), x1 is normal about 0.3·x0², and x2 is standard normal."""
    a, b, c = np.moveaxis(x, -1, 0)
    off = b - 0.3 * a**2
    logp = 2 * a - np.exp(a) - (off**2 + c**2) / 2
    return logp, np.stack([2 - np.exp(a) + 0.6 * a * off, -off, -c], axis=-1)


def bananas(count, rng):
    a = np.log(rng.gamma(2, size=count))
    return np.column_stack([a, rng.normal(0.3 * a**2), rng.normal(size=count)])


def evaluate(x):
    return Points(x, *banana(x))


def assert_is_banana(x):
    assert stats.kstest(np.exp(x[:, 0]), stats.gamma(2).cdf).pvalue > 0.002
    assert stats.kstest(x[:, 1] - 0.3 * x[:, 0] ** 2, "norm").pvalue > 0.002


def test_a_surrogate_follows_the_density_and_has_its_own_gradient():
    rng = np.random.default_rng(1)
    known = evaluate(bananas(300, rng))
    surrogate = Surrogate.learned(ROUND, known.position, known.gradient, is_final=True)
    new = evaluate(bananas(500, rng))
    w = surrogate.frame.whitened(new.position)
    value, gradient = surrogate(w)
    assert stats.iqr(new.logp - value) < 0.1 * stats.iqr(new.logp + np.vecdot(w, w) / 2)
    step = 0.02 * rng.standard_normal(3)
    change = (surrogate(w + step)[0] - surrogate(w - step)[0]) / 2
    np.testing.assert_allclose(gradient @ step, change, atol=2e-3)


def ridge(x):
    """x0 and x2 are standard normal, and x1 is normal about exp(x0/2) with a width of 0.3."""
    a, b, c = x.T
    off = (b - np.exp(a / 2)) / 0.3
    gradient = np.column_stack([off * np.exp(a / 2) / 0.6 - a, -off / 0.3, -c])
    return -(a**2 + off**2 + c**2) / 2, gradient


def on_the_ridge(a, rng):
    return np.column_stack([a, rng.normal(np.exp(a / 2), 0.3), rng.normal(size=len(a))])


def trend_of_the_ridge(rng):
    known = on_the_ridge(rng.uniform(-2, 2, 300), rng)
    return Trend.learned(ROUND, lambda x: np.exp(x[:, :1] / 2), known, ridge(known)[1])


def test_a_trend_is_exact_for_a_quadratic_in_its_features_even_beyond_its_points(monkeypatch):
    monkeypatch.setattr(trend_module, "_RIDGE", 1e-4)  # which pulls it towards a Gaussian
    rng = np.random.default_rng(1)
    trend = trend_of_the_ridge(rng)
    new = on_the_ridge(rng.uniform(-2.3, 2.2, 200), rng)
    assert np.ptp(trend(new)[0] - ridge(new)[0]) < 0.05


def test_a_trend_has_its_own_gradient_and_falls_far_from_its_points():
    rng = np.random.default_rng(1)
    trend = trend_of_the_ridge(rng)
    w = rng.uniform(-6, 6, (200, 3))
    step = 1e-5 * rng.standard_normal(3)
    change = (trend(w + step)[0] - trend(w - step)[0]) / 2
    np.testing.assert_allclose(trend(w)[1] @ step, change, rtol=1e-3, atol=1e-8)
    assert trend(on_the_ridge(np.linspace(6, 12, 50), rng))[0].max() < trend(w)[0].max() - 10


@pytest.mark.parametrize("name", ["feldmann2020", "bending", "paper", "quiescent"])
def test_a_models_features_are_finite_wherever_its_priors_reach(name):
    flat = sf.inference.FlatModel(sf.build_model(sf.synthetic_survey(30), name))
    positions = flat.start + np.random.default_rng(1).uniform(-4, 4, (50, len(flat.start)))
    features = flat.features(positions)
    assert np.isfinite(features).all()
    fractions = flat.variables(positions)["outlier_fraction"]
    assert any(np.allclose(column, fractions[:, 0]) for column in features.T)


@pytest.mark.parametrize("unit", [1e-3, 800.0])
def test_the_features_are_of_moderate_size_in_any_linear_unit(unit):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"lgMstar": rng.uniform(9, 11, 60), "v": unit * rng.normal(30, 1, 60)})
    catalog = sf.read_catalog(table.assign(e_v=unit / 10, v_fit_scale="linear"), variables=["v"])
    spec = sf.ModelSpec(variables=["v"], quiescent=True, lognormal=True, outliers=False)
    flat = sf.inference.FlatModel(specified_model(catalog, spec), probit=True)
    assert abs(flat.features(rng.normal(flat.start, 1, (50, len(flat.start))))).max() < 1e8


def test_features_that_are_not_finite_give_the_error_after_which_nuts_takes_over():
    with np.errstate(invalid="ignore"), pytest.raises(np.linalg.LinAlgError, match="not finite"):
        Trend.learned(ROUND, lambda x: np.full((len(x), 1), np.inf), np.eye(3), np.eye(3))


def chain_on(centre, width, care, rng):
    """A chain on the banana, whose surrogate is a Gaussian."""
    points = rng.normal(centre, width, (40, 3))
    surrogate = Surrogate.learned(ROUND, points, (centre - points) / width**2, is_final=True)
    w = surrogate.frame.whitened(np.resize(points, (WALKERS, 3)))
    chain = Chain([SimpleNamespace(values=lambda x: banana(x)[0], points=evaluate)], care, rng)
    chain.follow(Guide.tuned(Blend([surrogate], [0.0]), 1.0, w, rng), w)
    return chain


@pytest.mark.parametrize(
    ("centre", "width", "care"),
    [
        (0.8, 0.6, Care(0.02, 1.3)),  # too narrow, so that exact steps must find the tails
        (0.0, 3.0, Care(0.02, 4.0)),  # too wide, so that the floor holds the walkers back
        (0.8, 0.6, Care(0.8, 0.22)),  # exact steps so long that most are taken again
    ],
)
def test_a_chain_keeps_the_posterior_however_poor_the_surrogate_is(centre, width, care):
    chain = chain_on(centre, width, care, np.random.default_rng(2))
    for _ in range(250):
        chain.sweep()
    assert_is_banana(np.array([draw.position for draw in chain.draws[::20]]))


def test_the_floor_keeps_the_walkers_where_the_posterior_is(monkeypatch):
    def acceptance():
        chain = chain_on(0.0, 4.0, Care(0.0, 4.0), np.random.default_rng(2))
        for _ in range(30):
            chain.sweep()
        return np.mean([draw.acceptance for draw in chain.draws])

    with_floor = acceptance()
    monkeypatch.setattr(chain_module, "_FLOOR", 1e6)
    assert with_floor > 2 * acceptance()


def target_of(density):
    flat = SimpleNamespace(
        values=lambda x: density(x)[0],
        gradients=density,
        logp_and_gradient=lambda: density,
        variables=lambda x: {"x": x},
        features=None,
        remember=lambda: None,
        forget=lambda: None,
    )
    quadrature = SimpleNamespace(
        prepare=lambda _: None, prepare_within=lambda _: None, measurements=list
    )
    return Target(flat, quadrature, ROUND)


def sample(density=banana, seed=3, **settings):
    rng = np.random.default_rng(seed)
    return Automatic(**settings).sample(target_of(density), rng, progress=False)


@pytest.mark.parametrize("cores", [1, 5])
def test_guided_chains_give_the_posterior_and_the_same_draws_on_any_cores(cores, monkeypatch):
    chains = sample(draws=600)
    assert (chains.sampler, chains.problems) == ("guided", [])
    assert chains.diagnostics["evaluations"] < 4 * chains.diagnostics["ess"]
    assert_is_banana(chains.positions[:, ::3].reshape(-1, 3))
    np.testing.assert_allclose(chains.statistics["lp"], banana(chains.positions)[0])
    monkeypatch.setattr(_cores, "cores", lambda: cores)
    idle = _cores._Idle()
    monkeypatch.setattr(_cores, "_idle", lambda _: idle)
    np.testing.assert_array_equal(sample(draws=600).positions, chains.positions)


def shelved(x):
    """A standard normal, except that a tenth of x0 lies on a long shelf to one side."""
    a = x[..., 0]
    peak = np.log(0.9) + stats.norm.logpdf(a)
    shelf = np.log(0.1) + stats.norm.logpdf(a, -5, 3)
    total = np.logaddexp(peak, shelf)
    gradient = -x.copy()
    gradient[..., 0] = -a * np.exp(peak - total) - (a + 5) / 9 * np.exp(shelf - total)
    return total - np.vecdot(x[..., 1:], x[..., 1:]) / 2, gradient


def test_a_shelf_that_the_mode_knows_nothing_of_gets_its_true_weight_on_every_seed():
    shares = [np.mean(sample(shelved, seed).positions[..., 0] < -4) for seed in range(8)]
    true = 0.1 * stats.norm.cdf(-4, -5, 3)
    np.testing.assert_allclose(shares, true, atol=0.035)  # three standard errors at an ESS of 400
    assert np.mean(shares) == pytest.approx(true, abs=0.012)


APART = np.array([0.0, 0.0, 12.0])


def two_bananas(x):
    """A quarter of the probability is in a second banana, which is mirrored and half as large."""
    near, near_gradient = banana(x)
    far, far_gradient = banana(-2 * (x - APART))
    terms = np.array([near + np.log(0.75), far + np.log(0.25 * 2**3)])
    total = np.logaddexp(*terms)
    shares = np.exp(terms - total)[..., None]
    return total, shares[0] * near_gradient - 2 * shares[1] * far_gradient


@pytest.mark.parametrize("wrong_offset", [0.0, 1.0])
def test_each_mode_gets_its_true_weight_from_one_evaluation_a_draw(wrong_offset, monkeypatch):
    def blend(surrogates, offsets):
        return Blend(surrogates, np.add(offsets, [0.0, wrong_offset]))

    monkeypatch.setattr("sfpymc.inference.guided.sampler.Blend", blend)
    target = target_of(two_bananas)._replace(rivals=(Gaussian(APART, np.eye(3) / 2),))
    chains = Automatic(draws=2000).sample(target, np.random.default_rng(1), progress=False)
    assert (chains.sampler, chains.problems) == ("guided", [])
    x = chains.positions.reshape(-1, 3)
    is_far = x[:, 2] > 7
    assert is_far.mean() == pytest.approx(0.25, abs=0.025)
    assert_is_banana(x[~is_far][::6])
    assert_is_banana(-2 * (x[is_far][::6] - APART))
    assert chains.diagnostics["evaluations"] < 1.6 * len(x)
    np.testing.assert_allclose(chains.statistics["lp"], two_bananas(chains.positions)[0])


def test_features_that_share_no_coordinate_share_a_finite_difference():
    def features(x):
        return np.column_stack([x[:, 0] * x[:, 1], np.sin(x[:, 2]), x[:, 3] ** 2 * x[:, 2]])

    x = np.random.default_rng(1).normal(size=(6, 5))
    links = trend_module._Links.of(features, x)
    assert len(links.moves) == 3
    assert links.coordinate.tolist() == [0, 1, 2, 2, 3]
    a, b, c, d, _ = x.T
    np.testing.assert_allclose(links.at(x)[1].T, [b, a, np.cos(c), d**2, 2 * c * d], atol=1e-5)


def tilted(amount):
    """The banana, in which x2 is cut at 2 before it multiplies the density by exp(amount × x2)."""
    return target_of(lambda x: (banana(x)[0] + amount * x[..., 2].clip(-2, 2), None)).flat


def test_draws_are_carried_over_to_a_posterior_that_has_changed_a_little():
    chains = sample(draws=3000)
    changed = reweighted(chains, tilted(0.3), np.random.default_rng(1))
    x = np.linspace(-8, 8, 1601)
    true = np.average(x, weights=stats.norm.pdf(x) * np.exp(0.3 * x.clip(-2, 2)))
    assert changed.positions[..., 2].mean() == pytest.approx(true, abs=0.04)
    assert changed.positions.shape == chains.positions.shape
    np.testing.assert_allclose(changed.statistics["lp"], tilted(0.3).values(changed.positions))
    assert changed.diagnostics["ess"] < chains.diagnostics["ess"]
    assert reweighted(chains, tilted(1.0), np.random.default_rng(1)) is None


def test_a_fit_whose_rule_was_a_little_too_coarse_keeps_its_run_and_checks_other_draws(monkeypatch):
    checked = []
    spanning = policy._spanning
    sample_until_accurate = policy.Quadrature.sample

    def with_one_refusal(quadrature, runs):
        first = next(runs)
        answers = iter([False, True, True])
        monkeypatch.setattr(policy, "is_accurate", lambda _: next(answers))
        monkeypatch.setattr(policy, "_spanning", noted)
        monkeypatch.delattr(Automatic, "sample")
        monkeypatch.delattr(sf.inference.Nuts, "sample")
        return sample_until_accurate(quadrature, itertools.chain([first], runs))

    def noted(positions, extremes):
        checked.append(spanning(positions, extremes))
        return checked[-1]

    monkeypatch.setattr(policy.Quadrature, "sample", with_one_refusal)
    catalog = sf.synthetic_survey(200).with_variables(["SFR"])
    result = sf.fit(catalog, sf.ModelSpec(outliers=False), seed=1)
    assert result.converged
    assert not set(map(bytes, checked[-1])) & set(map(bytes, np.concatenate(checked[:-1])))


def test_draws_that_repeat_within_a_lineage_count_once():
    rng = np.random.default_rng(4)
    lineages = rng.permutation(np.arange(4000) % 400).reshape(4, -1)
    assert clustered_ess({"x": rng.normal(size=400)[lineages]}, lineages) == pytest.approx(400)
    assert clustered_ess({"x": rng.normal(size=lineages.shape)}, lineages) > 3200


def test_a_fit_of_a_catalogue_compiles_no_graph(monkeypatch):
    monkeypatch.delattr("sfpymc.inference.flat.compile_graph")
    catalog = sf.synthetic_survey(200).with_variables(["SFR"])
    result = sf.fit(catalog, sf.ModelSpec(outliers=False), seed=1)
    assert result.converged


def test_chains_that_must_grow_still_give_the_draws_that_were_asked_for(monkeypatch):
    looks = iter([["Not yet."], []])
    monkeypatch.setattr(Mixing, "problems", lambda _: next(looks))
    assert sample(draws=450, max_draws=450).positions.shape[1] == 450


def test_nuts_samples_what_is_short_or_has_its_settings():
    assert sample(draws=20, max_draws=20).sampler == "nuts"
    assert sample(target_accept=0.9).sampler == "nuts"


def test_nuts_takes_over_from_chains_that_diverge_and_reports_its_own_divergences():
    def with_wall(x):
        logp, gradient = banana(x)
        return np.where(x[..., 2] < 0.5, logp, -np.inf), gradient

    chains = sample(with_wall, max_draws=400)
    assert chains.sampler == "nuts"
    assert any("diverged" in problem for problem in chains.problems)
    assert chains.positions[..., 2].max() < 0.5


def test_nuts_takes_over_if_no_surrogate_can_be_fitted(monkeypatch):
    monkeypatch.setattr(surrogate_module, "_RIDGE", -10.0)
    chains = sample()
    assert chains.sampler == "nuts"
    assert_is_banana(chains.positions[:, ::4].reshape(-1, 3))


def test_an_interruption_keeps_the_draws_so_far():
    calls = []

    def interrupted(x):
        calls.append(len(x))
        if sum(calls) > 2000 and len(x) == WALKERS:
            raise KeyboardInterrupt
        return banana(x)

    chains = sample(interrupted, draws=2000)
    assert chains.problems[0] == "Sampling was interrupted."
    assert 4 <= chains.positions.shape[1] < 500


def test_an_interruption_of_a_lesson_keeps_the_draws_before_it(monkeypatch):
    def interrupt(chain, *_):
        chain.draws = []
        raise KeyboardInterrupt

    def unmixed(_):
        monkeypatch.setattr(Chain, "follow", interrupt)
        return Mixing(1.5, "x", 5.0, "x")

    monkeypatch.setattr(Mixing, "of", unmixed)
    chains = sample()
    assert chains.problems[0] == "Sampling was interrupted."
    assert chains.positions.shape[1] == 300
