"""A user's own term, and other additions to a ready model, work with no edit to the package."""

import json
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
import reference

import sfpymc as sf
from sfpymc.inference import FlatModel, Quadrature, Target
from sfpymc.inference.chains import Chains
from sfpymc.inference.fitting import _same_galaxies
from sfpymc.inference.record import record
from sfpymc.model import DEMO_PARAMETERS, Parameter, Term

SURVEY = sf.synthetic_survey(25)
TRUTH = {**DEMO_PARAMETERS, "widening": [2.0, -3.0, 4.0]}


class Widening(Term):
    column: str
    reference: float = 0.03

    @property
    def columns(self):
        return (self.column,)

    def parameters(self):
        return [Parameter("widening", sf.Prior(distribution="Normal", mu=0, sigma=5))]

    def expression(self, values, galaxies, math):
        offset = galaxies.columns[self.column] - self.reference
        return {"lg_shape": values["widening"] * offset[:, None]}


SPEC = sf.ModelSpec(terms=[Widening(column="z")])


def unsampled(model):
    """A fit whose draws lie about the model's initial point."""
    flat = FlatModel(model)
    positions = flat.start + 0.05 * np.random.default_rng(0).standard_normal(
        (2, 6, len(flat.start))
    )
    quadrature = Quadrature(flat)
    quadrature.mend(positions[0])
    chains = Chains(positions, {"lp": positions[..., 0]}, [], {})
    return record(Target(flat, quadrature, None), chains, SURVEY, seed="1", sampler="nuts")


@pytest.fixture(scope="module")
def fit():
    return unsampled(sf.build_model(SURVEY, SPEC))


def test_the_term_enters_the_likelihood():
    keywords = reference.population(SURVEY, DEMO_PARAMETERS, sf.ModelSpec(), SURVEY.lg_mass)
    keywords["lg_shape"] += np.outer(SURVEY.columns["z"] - 0.03, TRUTH["widening"])
    plain = reference.log_likelihood(SURVEY.measurements, **keywords)
    np.testing.assert_allclose(sf.log_likelihood(SURVEY, TRUTH, model=SPEC), plain, atol=0.003)


def test_the_pymc_model_has_the_same_likelihood(fit):
    parameters = {name: draws[0] for name, draws in fit.draws().items()}
    stored = fit["log_likelihood"]["measurements"].values[0, 0]
    np.testing.assert_allclose(sf.log_likelihood(SURVEY, parameters, model=SPEC), stored, atol=0.01)


def test_the_term_reaches_files_summaries_mocks_and_predictions(fit, tmp_path):
    fit.save(tmp_path / "posterior.nc")
    loaded = sf.load(tmp_path)
    assert loaded.spec.terms == SPEC.terms
    assert "widening[MHI]" in sf.analysis.summary(loaded)["quantity"].tolist()
    narrow = {"widening": [100.0] * 3, "outlier_fraction": [0.0] * 3, "peak_slope": [0.0] * 3}
    mock = sf.analysis.mock(loaded, 2000, parameters=narrow | {"zero_logit": -50.0}, seed=1)
    far = mock.apparent.columns["z"] > 0.04
    near = mock.apparent.columns["z"] < 0.02
    assert np.log(mock.true["SFR"][far]).std() < np.log(mock.true["SFR"][near]).std() / 5
    assert np.isfinite(sf.analysis.predict(loaded, draws=2).quantile("MH2", 0.9)).all()


def test_a_fit_opens_without_the_class_and_says_what_it_lacks(fit):
    tree = fit.tree.copy()
    tree.attrs = tree.attrs | {"specification": tree.attrs["specification"].replace("Wide", "Lost")}
    stranger = sf.Fit(tree)
    assert "widening[SFR]" in stranger.summary()["quantity"].tolist()
    with pytest.raises(sf.InputError, match=r"Lostning\. Define or import"):
        sf.analysis.predict(stranger)


def test_its_prior_can_be_replaced_and_its_settings_are_saved():
    spec = SPEC.replace(priors={"widening[SFR]": {"distribution": "Fixed", "value": 1}})
    assert "widening[SFR] ~ Fixed(value=1)" in spec.describe()
    assert spec.columns == ("z",)
    assert sf.ModelSpec(**json.loads(spec.model_dump_json())) == spec


def test_mistakes_with_terms_are_named():
    with pytest.raises(sf.InputError, match="Two terms have a parameter named 'widening'"):
        sf.build_model(SURVEY, sf.ModelSpec(terms=[Widening(column="z")] * 2))
    with pytest.raises(sf.InputError, match="instance of a subclass"):
        sf.ModelSpec(terms=[Widening])
    with pytest.raises(sf.InputError, match=r"keep=\['z'\]"):
        sf.build_model(replace(SURVEY, columns={}), SPEC)


def test_a_term_can_take_its_labels_from_the_catalogue():
    class Places(Term):
        def labels(self, catalog):
            return {"place": () if catalog is None else catalog.groups("environment")[0]}

        def parameters(self):
            return [Parameter("shift", sf.Prior(distribution="Normal", mu=0, sigma=1), ("place",))]

        def expression(self, values, galaxies, math):
            return {"lg_peak": values["shift"].sum(axis=-1)[..., None]}

    priors = {"shift[central]": {"distribution": "Normal", "mu": 2, "sigma": 1}}
    model = sf.build_model(SURVEY, sf.ModelSpec(terms=[Places()], priors=priors))
    np.testing.assert_array_equal(model.initial_point()["shift"], [2, 0, 0])


def test_a_built_model_is_refused_with_another_catalogue():
    with pytest.raises(sf.InputError, match="built for another catalogue"):
        sf.fit(sf.synthetic_survey(25, seed=1), sf.build_model(SURVEY))


def test_a_built_model_is_refused_with_other_errors_masses_or_covariates():
    model = sf.build_model(SURVEY, sf.ModelSpec(variables=["MHI", "SFR"], covariates=["z"]))
    data = SURVEY.measurements
    others = [
        SURVEY.with_measurements(replace(data, error=2 * data.error)),
        replace(SURVEY, shared_errors=[sf.catalog.SharedError("distance", 0.06, {"SFR": 2})]),
        replace(SURVEY, error_correlations=[sf.catalog.ErrorCorrelation(("SFR", "MHI"), 0.3)]),
        replace(SURVEY, lg_mass=SURVEY.lg_mass + 0.1),
        replace(SURVEY, columns={"z": 2 * SURVEY.columns["z"]}),
    ]
    assert not any(_same_galaxies(other, model) for other in others)
    assert _same_galaxies(replace(SURVEY, source="a copy", columns={}), model)


def test_parameters_added_in_pymc_are_in_the_summary():
    with sf.build_model(SURVEY) as model:
        outside = pm.Normal("outside")
        pm.Deterministic("gap", model["peak_slope"][0] - outside)
    rows = sf.analysis.summary(unsampled(model))["quantity"].tolist()
    assert {"outside", "gap", "peak_slope[SFR]", "scatter_up[SFR]"} <= set(rows)
    assert not any(row.startswith("lg_outlier_mean") for row in rows)


def test_names_alone_do_not_change_the_coordinates():
    with pm.Model() as model:
        for name in ("lg_peak", "outlier_mean", "outlier_fraction"):
            pm.Normal(name)
    assert FlatModel(model).variables(np.array([[1.0, 3.0, 0.5]]))["lg_peak"] == 1.0


def test_the_verdict_says_that_a_users_nodes_were_not_checked(fit):
    with pm.Model() as model:
        lg_peak = pm.Normal("lg_peak", [0, 9.5, 9]) + np.array([-0.1, 0.1])[:, None, None]
        population = sf.Population(lg_peak=lg_peak, lg_shape=0.0)
        sf.CensoredCopula("measurements", SURVEY, population, weights=[0.5, 0.5])
    assert "weights= were not checked" in unsampled(model).verdict
    assert "not checked" not in fit.verdict
    assert not Quadrature(FlatModel(sf.build_model(SURVEY, "mass-errors"))).has_unchecked_nodes
