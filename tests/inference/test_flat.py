"""A flat model's functions of many positions, against those that PyTensor compiles."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import sfpymc as sf
from sfpymc.inference import FlatModel
from sfpymc.inference.interpreting import Program


def own_model():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        weights = pm.Dirichlet("weights", np.ones(3))
        means = pm.Normal("means", shape=3)
        spread = pm.HalfStudentT("spread", nu=4)
        share = pm.Uniform("share", 0.1, 0.9)
        pm.NormalMixture("y", w=weights, mu=means, sigma=spread, observed=rng.normal(size=20))
        pm.Binomial("k", n=9, p=share, observed=[2, 5])
    return model


def looping_model():
    with pm.Model() as model:
        rate = pm.Beta("rate", 2, 2)
        path = pytensor.scan(
            lambda last, rate: last * rate,
            outputs_info=pt.ones((), dtype="float64"),
            non_sequences=rate,
            n_steps=3,
            return_updates=False,
        )
        pm.Normal("y", path, 0.3, observed=[0.6, 0.3, 0.2])
    return model


def of_galaxies(variant):
    return lambda: sf.build_model(sf.synthetic_survey(40), variant)


@pytest.mark.parametrize("make", [own_model, looping_model, of_galaxies("paper")])
def test_values_and_gradients_are_those_of_the_compiled_graph(make):
    flat = FlatModel(make(), probit=True)
    positions = np.random.default_rng(1).normal(flat.start, 0.1, (5, len(flat.start)))
    logp, gradient = zip(*map(flat.logp_and_gradient(), positions), strict=True)
    np.testing.assert_allclose(flat.values(positions), logp, rtol=1e-10)
    np.testing.assert_allclose(flat.gradients(positions)[1], gradient, rtol=1e-7, atol=1e-8)


def test_a_uniform_prior_is_a_standard_normal_in_its_probit():
    with pm.Model() as model:
        pm.Uniform("x", 2, 5, initval=2.3)
    flat = FlatModel(model, probit=True)
    w = np.linspace(-8, 8, 17)[:, None]
    np.testing.assert_allclose(flat.values(w), stats.norm.logpdf(w[:, 0]), atol=1e-7)
    np.testing.assert_allclose(flat.variables(w)["x"], 2 + 3 * stats.norm.cdf(w[:, 0]))
    assert flat.variables(flat.start[None])["x"] == pytest.approx(2.3)


@pytest.mark.parametrize(
    "bounds", [{}, {"lower": 1.5}, {"upper": 4.0}, {"lower": 1.5, "upper": 4.0}]
)
def test_a_truncated_normal_keeps_its_distribution_and_its_start(bounds):
    with pm.Model() as model:
        pm.TruncatedNormal("x", 2, 0.8, **bounds, initval=1.6)
    flat = FlatModel(model, probit=True)
    w = np.linspace(-6, 14, 4001)[:, None]
    ends = (np.array([bounds.get("lower", -np.inf), bounds.get("upper", np.inf)]) - 2) / 0.8
    x = flat.variables(w)["x"]
    true = stats.truncnorm(*ends, 2, 0.8).pdf(x) * abs(np.gradient(x, w[:, 0]))
    np.testing.assert_allclose(np.exp(flat.values(w))[1:-1], true[1:-1], rtol=1e-3)
    assert flat.variables(flat.start[None])["x"] == pytest.approx(1.6)
    if len(bounds) == 1:
        assert flat.values(np.array([[-6.0]])) < -(6.0**2) / 2  # a Gaussian tail


def test_new_coordinates_leave_a_models_posterior_as_it_is():
    model = of_galaxies("quiescent")()
    plain, ours = FlatModel(model), FlatModel(model, probit=True)
    values = ours.flatten([pt.concatenate([each.ravel() for each in model.value_vars])])
    w = np.random.default_rng(1).normal(ours.start, 0.3)
    [[x, *nearby]] = ours.evaluate(values, np.vstack([w, w + 1e-6 * np.eye(len(w))]))
    [[x_plain]] = plain.evaluate(
        plain.flatten([pt.concatenate([each.ravel() for each in model.value_vars])]), x[None]
    )
    shifted = x + (x - x_plain)  # a sampling shift depends only on other parameters
    log_jacobian = np.linalg.slogdet((np.array(nearby) - x) / 1e-6)[1]
    assert ours.values(w[None]) == pytest.approx(
        plain.values(shifted[None]) + log_jacobian, abs=1e-4
    )


def test_remembered_log_likelihoods_are_those_found_afresh():
    flat = FlatModel(of_galaxies("feldmann2020")())
    positions = np.random.default_rng(1).normal(flat.start, 0.1, (6, len(flat.start)))
    afresh = flat.pointwise(positions)["measurements"]
    flat.remember()
    flat.values(positions[::2])
    np.testing.assert_allclose(flat.pointwise(positions)["measurements"], afresh, rtol=1e-12)


def test_a_catalogue_that_is_split_among_threads_has_the_sum_of_its_galaxies():
    catalog = sf.synthetic_survey(2500)
    flat = FlatModel(sf.build_model(catalog))
    position = flat.position(sf.model.DEMO_PARAMETERS)[None]
    logp, gradient = flat.logp_and_gradient()(position[0])
    assert flat.values(position)[0] == pytest.approx(logp, rel=1e-12)
    np.testing.assert_allclose(flat.gradients(position)[1][0], gradient, rtol=1e-8, atol=1e-7)


class SlowDouble(pytensor.graph.Op):
    """Twice a vector, and its sum. It lets other threads run in the middle."""

    gufunc_signature = "(n)->(n),()"

    def make_node(self, x):
        return pytensor.graph.Apply(self, [x], [x.type(), pt.dscalar()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = 2 * inputs[0]
        time.sleep(1e-4)
        outputs[1][0] = np.asarray(inputs[0].sum())


def test_threads_that_share_a_program_each_get_their_own_results():
    x = pt.tensor(shape=(3,), dtype="float64")
    program = Program(x, [*SlowDouble()(x), pt.concatenate([x, pt.ones(2)])])
    batches = np.random.default_rng(0).normal(size=(50, 4, 3))
    with ThreadPoolExecutor(4) as pool:
        doubled, sums, joined = map(np.array, zip(*pool.map(program, batches), strict=True))
    np.testing.assert_array_equal(doubled, 2 * batches)
    np.testing.assert_array_equal(sums, batches.sum(axis=2))
    np.testing.assert_array_equal(joined[..., :3], batches)
