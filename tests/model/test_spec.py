import re
from dataclasses import replace

import numpy as np
import pytest

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.model import DEMO_PARAMETERS

SURVEY = sf.synthetic_survey(30)
NORMAL = {"distribution": "Normal", "mu": 0.7, "sigma": 0.1}


def fixed(value):
    return {"distribution": "Fixed", "value": value}


def test_toml_and_python_give_the_same(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(
        '\ufefflognormal = ["MHI"]\nzeros = "separate"\ncovariates = ["z"]\n[priors]\n'
        '"peak_slope[SFR]" = { distribution = "Normal", mu = 0.7, sigma = 0.1 }\n',
        encoding="utf-8",
    )
    priors = {"peak_slope[SFR]": sf.Prior(**NORMAL)}
    spec = sf.ModelSpec(lognormal=["MHI"], zeros="separate", covariates=["z"], priors=priors)
    assert sf.ModelSpec.read(path) == spec == spec.replace()
    assert len({spec, spec.replace()}) == 1
    with pytest.raises(ValueError, match="frozen"):
        spec.zeros = "none"


def test_ready_variants_are_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lognormal").mkdir()
    assert sf.ModelSpec.read("lognormal") == sf.ModelSpec(lognormal=True)
    assert sf.ModelSpec.read("no_zeros.toml") == sf.ModelSpec(zeros="none")
    assert sf.ModelSpec.read("default") == sf.ModelSpec()
    with pytest.raises(sf.InputError, match="none of: bending, default"):
        sf.ModelSpec.read("lognormel")


def test_a_broken_file_is_named(tmp_path):
    (tmp_path / "bad.toml").write_text("lognormal = True\n")
    with pytest.raises(sf.InputError, match=r"bad\.toml.*line 1"):
        sf.ModelSpec.read(tmp_path / "bad.toml")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outlier": False}, "outlier: unknown setting; the settings are variables"),
        ({"lognormal": "SFR"}, "lognormal: give true, false or a list"),
        ({"lognormal": ["sfr"]}, "lognormal names 'sfr'"),
        ({"zeros": "all"}, "zeros: Input should be 'joint'"),
        ({"variables": ["SFR", "SFR"]}, "different variables"),
        ({"variables": []}, "different variables"),
        ({"variables": ["SFR", "Mdust"]}, "has no variable 'Mdust'"),
        ({"sfr": "MHI", "atomic": "MHI"}, "must be different"),
        ({"covariates": ["z", "z"]}, "listed twice"),
        ({"covariates": ["environment"]}, "column 'environment': a covariate needs a number"),
        ({"covariates": ["density"]}, "keep=['density']"),
        ({"group": "survey"}, "keep=['survey']"),
        ({"priors": {"slope": NORMAL}}, "no parameter 'slope'"),
        ({"priors": {"peak_slope[HI]": NORMAL}}, "no parameter 'peak_slope[HI]'"),
        ({"zeros": "none", "priors": {"zero_logit": NORMAL}}, "no parameter 'zero_logit'"),
        (
            {"priors": {"lg_peak": NORMAL | {"sd": 1}}},
            "priors.lg_peak.sd: unknown key; a prior takes",
        ),
        ({"priors": {"mass_errors": True}}, "put it above"),
        ({"priors": {"lg_peak": NORMAL | {"sigma": -1}}}, "priors.lg_peak.sigma"),
        ({"priors": {"lg_peak": {"distribution": "Uniform"}}}, "Uniform takes lower, upper"),
        ({"priors": {"outlier_fraction": NORMAL}}, "must lie between 0 and 1"),
        ({"priors": {"outlier_fraction": fixed(1)}}, "the end of its range"),
        ({"priors": {"outlier_mean": fixed(0)}}, "the end of its range"),
        ({"priors": {"correlation": NORMAL}}, "takes an LKJ prior"),
        ({"priors": {"outlier_mean": fixed(3), "lg_outlier_mean": NORMAL}}, "not both"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(sf.InputError, match=re.escape(message)):
        sf.build_model(SURVEY, sf.ModelSpec(**settings))


def test_printing_shows_the_priors():
    spec = sf.ModelSpec(
        priors={"peak_slope[SFR]": NORMAL}, covariates=[{"name": "z", "reference": 0}]
    )
    assert "peak_slope[SFR] ~ Normal(mu=0.7, sigma=0.1)" in str(spec)
    assert "peak_slope[MHI], peak_slope[MH2] ~ Normal(mu=0.5, sigma=1.5)" in str(spec)
    assert "Covariate: z, from 0\n" in str(spec)
    assert "<b>" not in sf.ModelSpec(variables=["<b>"])._repr_html_()


def test_roles_pair_up_variables_of_any_name():
    spec = sf.ModelSpec(variables=["Halpha", "MH2"], sfr="Halpha")
    assert spec.roles == {"sfr": "Halpha", "molecular": "MH2"}


def simulation(rows):
    values = np.array(rows, float)
    exact = Measurements(values, 0.0, Kind.DETECTED, False)
    return sf.Catalog(("SFR", "MHI"), np.linspace(9, 11, len(values)), exact, source="box.csv")


@pytest.mark.parametrize(
    ("row", "zeros", "remedy"),
    [([0, 1e9], "joint", "separate"), ([0, 0], "none", "joint"), ([0, 1e9], "none", "separate")],
)
def test_impossible_data_are_refused_with_the_setting_that_fits(row, zeros, remedy):
    catalog = simulation([[1, 2e9], row, [2, 3e9]])
    with pytest.raises(sf.InputError, match=f"box.csv, row 2, column 'SFR'.*zeros = \"{remedy}\""):
        sf.build_model(catalog, sf.ModelSpec(zeros=zeros))
    model = sf.build_model(catalog, sf.ModelSpec(zeros=remedy))
    assert np.isfinite(model.compile_logp()(model.initial_point()))


def test_what_a_variant_needs_of_the_catalogue_is_checked():
    with pytest.raises(sf.InputError, match="no errors of the stellar masses"):
        sf.build_model(replace(SURVEY, lg_mass_error=None), "mass-errors")
    with pytest.raises(sf.InputError, match=r"row 1, .* not nan"):
        sf.build_model(replace(SURVEY, lg_mass_error=np.full(30, np.nan)), "mass-errors")
    with pytest.raises(sf.InputError, match="nothing to pool"):
        sf.build_model(replace(SURVEY, columns={"env_code_B": np.ones(30)}), "environment")
    with pytest.raises(sf.InputError, match="no positive value or limit of 'SFR'"):
        sf.build_model(simulation([[0, 1e9], [0, 2e9]]), "eight-components")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lg_peek": 0}, "has no parameter 'lg_peek'"),
        ({"lg_peak": [0, 9]}, "shape (2,), not (3,)"),
        ({"correlation": np.ones((3, 3))}, "out of range"),
        ({"outlier_fraction": [0.1, 0.1, 1.5]}, "out of range"),
    ],
)
def test_wrong_parameters_are_named(change, message):
    with pytest.raises(sf.InputError, match=re.escape(message)):
        sf.log_likelihood(SURVEY, {**DEMO_PARAMETERS, **change})
    with pytest.raises(sf.InputError, match=re.escape(message)):
        sf.model.simulate(SURVEY, {**DEMO_PARAMETERS, **change})
