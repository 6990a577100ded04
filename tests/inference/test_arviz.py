"""A saved fit works in ArviZ as it is, and its tree still works in PyMC."""

import json
from dataclasses import replace
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from fabricated import VARIANTS, fabricate
from unsampled import recorded_fit

import sfpymc as sf
from sfpymc.cli.fit_output import write_verdicts
from sfpymc.inference.result import completed
from sfpymc.model.build import specified_model

FORMAT_1 = Path(__file__).with_name("format-1.nc")
UNCOMPILED = {"compile_kwargs": {"mode": "FAST_COMPILE"}, "progressbar": False}
FIXED = {
    "peak_slope[MHI]": {"distribution": "Fixed", "value": 0.3},
    "zero_slope": {"distribution": "Fixed", "value": 0.5},
}
SPECS = {
    "fixed elements": sf.ModelSpec(outliers=["SFR", "MH2"], bending=["SFR"], priors=FIXED),
    "groups, quiescent": sf.ModelSpec(group="environment", quiescent=True, covariates=["z"]),
    "groups, no zeros": sf.ModelSpec(
        variables=["SFR", "MHI"], group="environment", zeros="none", covariates=["z", "w"]
    ),
    "one variable, paper": sf.ModelSpec(variables=["SFR"], defaults="paper"),
}


@pytest.fixture(scope="module", params=SPECS)
def recorded(request):
    survey = sf.synthetic_survey(30)
    survey = replace(survey, columns={**survey.columns, "w": np.sin(np.arange(30))})
    model = specified_model(survey, SPECS[request.param])
    return model, *recorded_fit(model, model.catalog)


def summary_of_file(fit, folder):
    fit.save(folder / "posterior.nc")
    with az.from_netcdf(folder / "posterior.nc") as tree:
        table = az.summary(tree, round_to="none")
    assert np.isfinite(table.to_numpy(float)).all()
    return table.rename(index=lambda name: name.replace(", ", ","))


@pytest.mark.filterwarnings("error")
def test_arviz_lists_each_parameter_once(recorded, tmp_path):
    fit = completed(recorded[1])
    table = summary_of_file(fit, tmp_path)
    means = {name: draws.mean() for name, draws in fit.quantities().items()}
    is_derived = table.index.str.split("[").str[0].isin(json.loads(fit.tree.attrs["derived"]))
    assert sorted(table.index[~is_derived]) == sorted(means)
    assert "scatter_up[SFR]" in table.index[is_derived]
    np.testing.assert_allclose(table["mean"][list(means)], list(means.values()))
    in_memory = az.summary(fit.tree, kind="stats", round_to="none")["mean"]
    for name, draws in fit.posterior.data_vars.items():
        rows = in_memory[in_memory.index.str.split("[").str[0] == name]
        np.testing.assert_allclose(rows, draws.values.mean(axis=(0, 1)).ravel(), atol=1e-12)
    xr.testing.assert_identical(sf.load(tmp_path).tree, fit.tree)


def test_draws_are_the_models_whole_arrays(recorded):
    _, fit, variables = recorded
    for result in (fit, sf.analysis.without_galaxies(fit)):
        for name, draws in result.draws().items():
            np.testing.assert_allclose(draws, np.concatenate(variables[name]), atol=1e-14)


@pytest.mark.filterwarnings("error")
def test_format_1_is_converted_for_arviz(tmp_path):
    fit = sf.load(FORMAT_1)
    rows = summary_of_file(fit, tmp_path).index
    assert sum(name.startswith("correlation") for name in rows) == 3
    assert sum("outlier" in name for name in rows) == 9
    assert "scatter_up[SFR]" in rows and "lg_SFR" in fit["posterior_predictive"]
    matrices = xr.load_datatree(FORMAT_1)["posterior"]["correlation"].values
    np.testing.assert_allclose(fit.draws()["correlation"], np.concatenate(matrices))
    np.testing.assert_array_equal(
        fit.posterior["correlation"].sel(pair="SFR,MH2"), matrices[..., 0, 2]
    )


@pytest.mark.parametrize("recorded", ["fixed elements"], indirect=True)
def test_pymc_predicts_from_a_loaded_fit_and_compare_survives(recorded, tmp_path):
    model, fit, variables = recorded
    fit.save(tmp_path / "posterior.nc")
    extended = sf.load(tmp_path)
    names = ["measurements", "correlation", "outlier_mean", "peak_slope"]
    options = {"model": model, "random_seed": 1, **UNCOMPILED}
    with pytest.raises((TypeError, ValueError), match="Open this fit with sfpymc"):
        pm.sample_posterior_predictive(xr.load_datatree(tmp_path / "posterior.nc"), **options)
    pm.sample_posterior_predictive(
        extended.tree, var_names=names, extend_inferencedata=True, **options
    )
    for name in names[1:]:
        np.testing.assert_allclose(extended["posterior_predictive"][name], variables[name])
    assert "kind" not in extended["observed_data"]
    extended.save(tmp_path / "extended.nc")
    table = sf.compare({"a": fit, "b": tmp_path / "extended.nc"}, repair=False).table
    assert table["elpd_diff"].tolist() == [0, 0]


@pytest.mark.parametrize("variant", ["default", "all that fit can choose", "groups, covariate"])
def test_derived_draws_are_those_of_the_summary(variant):
    fit = completed(fabricate(size=60, spread=0.02, draws=20, **VARIANTS[variant]))
    summary = sf.analysis.summary(fit).set_index("quantity")["median"]
    names = json.loads(fit.tree.attrs["derived"])
    medians = az.summary(fit.tree, names, kind="stats_median", round_to="none")["median"]
    assert {"scatter_up", "scatter_down", "tdep_H2_slope"} <= set(names)
    rows = medians.index.str.removeprefix("whole_sample_")
    np.testing.assert_allclose(medians, summary[rows], atol=1e-6)


def test_a_script_can_read_the_verdicts(tmp_path):
    write_verdicts(sf.load(FORMAT_1), tmp_path / "failed.json")
    failed = json.loads((tmp_path / "failed.json").read_text())
    assert failed["converged"] is False and "R-hat" in failed["problems"][0]
    write_verdicts(fabricate(), tmp_path / "good.json")
    good = json.loads((tmp_path / "good.json").read_text())
    assert (good["converged"], good["problems"], good["adequate"]) == (True, [], True)
