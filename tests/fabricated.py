"""Fits made without sampling: draws scattered about known parameters, with a synthetic survey."""

import json
from dataclasses import replace

import numpy as np
import xarray as xr

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference.layout import arranged
from sfpymc.model import DEMO_PARAMETERS, simulate
from sfpymc.model.relations import coordinates, dimensions

QUIESCENT = {
    "quiescent_logit": -0.8,
    "quiescent_slope": 1.2,
    "quiescent_gap": [1.6, 1.0, 1.2],
    "quiescent_gap_slope": [0.2, -0.1, 0.1],
    "quiescent_lg_shape": [0.3, 0.0, 0.2],
}


def fabricate(
    *,
    size=300,
    spread=0.0,
    draws=8,
    names=None,
    units=None,
    values=None,
    proportional=0.0,
    **settings,
):
    """Return a Fit of `ModelSpec(**settings)` about the demo's parameters, updated by `values`."""
    design = sf.synthetic_survey(size, seed=3)
    errors, kinds = design.measurements.error, design.measurements.kind
    kinds = np.where(kinds == Kind.MISSING, Kind.MISSING, Kind.UPPER_LIMIT)
    limits = Measurements(errors * [1, 5, 3], errors, kinds, False, proportional)
    design = design.with_measurements(limits)
    count = 3 if names is None else len(names)
    design = design.with_variables(design.variables[:count])
    design = replace(design, variables=names or design.variables, units=units)
    spec = sf.ModelSpec(**settings).for_catalog(design)
    dims, labels = dimensions(spec), coordinates(spec, design)
    known = {name: np.array(value, float) for name, value in (DEMO_PARAMETERS | QUIESCENT).items()}
    known = {name: value[(slice(count),) * value.ndim] for name, value in known.items()}
    known |= {"lg_bend_mass": 10.2, "covariate_slope": 4.0}
    if spec.zeros == "separate":
        known["zero_logit"] = np.array(-2.5)
    if spec.group:
        pooled = ("peak_slope", "zero_logit", "quiescent_logit")
        known |= {f"group_{name}": known[name] for name in pooled}
        known["group_lg_peak"] = known["lg_peak"] + np.array([[-0.4], [0.0], [0.4]])
    known |= values or {}
    truth = {n: np.broadcast_to(known[n], [len(labels[d]) for d in dims[n]]) for n in dims}
    return about(truth, spec, simulate(design, truth, model=spec, seed=1), spread, draws)


def about(truth, spec, catalog, spread=0.0, draws=8):
    """Return a Fit of this catalogue whose draws scatter about some parameters."""
    dims, labels = dimensions(spec), coordinates(spec, catalog)
    rng, posterior = np.random.default_rng(0), {}
    for name, value in truth.items():
        noise = rng.normal(0, spread, (2, draws // 2, *np.shape(value)))
        scattered = value + noise * (name != "correlation" and "outlier" not in name)
        posterior[name] = (("chain", "draw", *dims[name]), scattered)
    groups = {
        "posterior": xr.Dataset(posterior, {dim: list(x) for dim, x in labels.items()}),
        "catalog": catalog.to_dataset(),
        "fitted_data": catalog.to_dataset()[list(catalog.measurements.reported())],
    }
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {
        "format_version": 2,
        "seed": "0",
        "sampler": "nuts",
        "status": "converged",
        "problems": "[]",
        "diagnostics": json.dumps({"rhat": 1.0}),
        "specification": spec.model_dump_json(),
        "model": spec.describe(),
        "versions": "{}",
    }
    return sf.Fit(arranged(tree))


def altered(fit, *, drop=(), **attrs):
    """Return a copy without some groups, and with other attributes."""
    tree = fit.tree.drop_nodes(list(drop)).copy()
    tree.attrs = fit.tree.attrs | attrs
    return sf.Fit(tree)


VARIANTS = {
    "default": {},
    "log-normal, no outliers or zeros": {"lognormal": True, "outliers": False, "zeros": "none"},
    "separate zeros, bending": {"zeros": "separate", "bending": ("SFR",)},
    "groups, covariate": {"group": "environment", "covariates": ["z"]},
    "mass errors": {"mass_errors": True},
    "quiescent": {"quiescent": True},
    "quiescent, zeros, groups": {"quiescent": True, "zeros": "joint", "group": "environment"},
    "all that fit can choose": {
        "quiescent": True,
        "lognormal": ("MHI",),
        "outliers": ("SFR",),
        "bending": ("SFR", "MH2"),
        "mass_errors": True,
        "proportional": 0.15,
    },
    "one variable, quiescent": {"quiescent": True, "names": ("SFR",), "outliers": False},
    "two variables": {"names": ("SFR", "MHI")},
    "one variable": {"names": ("LCO",)},
}
