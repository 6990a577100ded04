"""What every model must do, whatever its options, on data with every kind of measurement.

The cases are each ready variant and combinations that hold every pair of options. The likelihood
is also tested on the whole cross product; with SFPYMC_ALL_MODELS=1 everything is, in two hours.
"""

import itertools
import os
from dataclasses import replace
from importlib import resources

import numpy as np
import pytensor
import pytest
import reference

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements
from sfpymc.inference import FlatModel, Quadrature
from sfpymc.inference.chains import Chains
from sfpymc.inference.record import record
from sfpymc.inference.target import Target
from sfpymc.model import simulate
from sfpymc.model.build import specified_model
from sfpymc.model.relations import coordinates, dimensions

OPTIONS = {
    "variables": (("SFR", "MHI", "MH2"), ("MH2", "SFR"), ("SFR",)),
    "lognormal": (False, True, ("SFR",)),
    "outliers": (True, False, ("SFR",)),
    "zeros": ("joint", "separate", "none"),
    "quiescent": (False, True),
    "bending": (False, ("SFR",)),
    "covariates": ((), ("z",)),
    "group": (None, "env_code_B"),
    "mass_errors": (False, True),
    "defaults": ("weak", "paper"),
}
PRODUCT = [
    dict(zip(OPTIONS, row, strict=True))
    for row in itertools.product(*OPTIONS.values())
    if row[0] not in row[1:3]  # with one variable, a list of it is the same as True
]


def covering_pairs():
    """Few rows of the cross product that between them hold every pair of choices."""
    pairs = [set(itertools.combinations(row.items(), 2)) for row in PRODUCT]
    left = set().union(*pairs)
    while left:
        best = max(range(len(pairs)), key=lambda i: len(pairs[i] & left))
        left -= pairs[best]
        yield PRODUCT[best]


READY = sorted(f.name for f in resources.files("sfpymc.models").iterdir() if ".toml" in f.name)
ROWS = PRODUCT if os.environ.get("SFPYMC_ALL_MODELS") else covering_pairs()
EVERY_EFFECT = ["peak", "slope", "bend", "scatter", "zeros", "quiescent", "gap"]
FLEXIBLE = sf.ModelSpec(
    variables=["MH2", "SFR"],
    outliers=False,
    zeros="separate",
    quiescent=True,
    bending=["SFR"],
    peak_spline=["MH2"],
    scatter_spline=True,
    knots=4,
    covariates=[{"name": "z", "redshift": True, "affects": EVERY_EFFECT}],
    group="env_code_B",
    mass_errors=True,
)
SPECS = [*map(sf.ModelSpec.read, READY), *(sf.ModelSpec(**row) for row in ROWS), FLEXIBLE]

# (kind, error as a share of the value or in dex, whether in dex)
ENTRIES = [
    (Kind.DETECTED, 0.1, False),
    (Kind.UPPER_LIMIT, 0.3, False),
    (Kind.DETECTED, 0.2, True),
    (Kind.LOWER_LIMIT, 0.2, False),
    (Kind.DETECTED, 0.0, False),
    (Kind.MISSING, np.nan, False),
    (Kind.DETECTED, 0.8, False),
    (Kind.UPPER_LIMIT, 0.0, False),
    (Kind.LOWER_LIMIT, 0.15, True),
    (Kind.UPPER_LIMIT, 0.15, True),
    (Kind.LOWER_LIMIT, 0.0, False),
]


def design(names):
    """A galaxy for each kind of entry in the first variable, with other kinds in the others."""
    rng, n = np.random.default_rng(0), len(ENTRIES)
    table = np.array(ENTRIES, float)[(np.arange(n)[:, None] * [1, 2, 5] + [0, 3, 1]) % n]
    kind, error, dex = np.moveaxis(table, -1, 0)
    value = np.where(kind == Kind.MISSING, np.nan, 10 ** rng.normal([0, 9.4, 8.8], 0.3, (n, 3)))
    proportional = np.where((dex == 0) & (rng.random((n, 3)) < 0.5), np.nan_to_num(error) / 3, 0.0)
    measurements = Measurements(value, np.where(dex, error, error * value), kind, dex, proportional)
    columns = {"z": rng.uniform(0.01, 0.05, n), "env_code_B": np.arange(n) % 3}
    masses = rng.uniform(9, 11, n), rng.uniform(0, 0.15, n)
    catalog = sf.Catalog(("SFR", "MHI", "MH2"), masses[0], measurements, masses[1], columns)
    return catalog.with_variables(names)


def with_exact_zeros(catalog, spec):
    """Add galaxies that only a zero component can give."""
    if spec.zeros == "none":
        return catalog
    more = catalog.subset([*range(len(catalog)), 0, 1])
    value, error, kind, dex, proportional = (
        x.copy() for x in more.measurements.reported().values()
    )
    for where in (np.s_[-1, :], np.s_[-2, :1] if spec.zeros == "separate" else np.s_[-2, :]):
        value[where], error[where], kind[where], dex[where] = 0, 0, Kind.DETECTED, False
    return more.with_measurements(Measurements(value, error, kind, dex, proportional))


class Case:
    """The model that `fit` builds of the small catalogue, and a fit at a random position."""

    def __init__(self, spec):
        self.design = design(spec.names)
        self.catalog = with_exact_zeros(self.design, spec)
        self.spec = spec.for_catalog(self.catalog)
        self.flat = flat = FlatModel(specified_model(self.catalog, spec))
        rng = np.random.default_rng(1)
        # An angle's range is mostly slopes that no galaxies have.
        step = 0.15 if spec.defaults == "paper" else 0.3
        self.x = flat.start + step * rng.standard_normal(len(flat.start))
        positions = np.broadcast_to(self.x, (1, 1, len(self.x)))
        quadrature = Quadrature(flat)
        quadrature.mend(positions[0])  # as every fit does
        chains = Chains(positions, {"lp": np.zeros((1, 1))}, [], {})
        target = Target(flat, quadrature, None)
        self.fit = record(target, chains, self.catalog, seed="1", sampler="nuts")
        self.parameters = {name: x[0] for name, x in self.fit.draws().items()}


@pytest.fixture(scope="module", params=SPECS, ids=repr)
def case(request):
    return Case(request.param)


def test_agrees_with_the_slow_reference(case):
    slow = reference.model_log_likelihood(case.catalog, case.parameters, case.spec, order=4)
    assert np.isfinite(slow).all()
    direct = sf.log_likelihood(case.catalog, case.parameters, model=case.spec)
    np.testing.assert_allclose(direct, slow, rtol=0, atol=0.01)
    in_pymc = case.fit["log_likelihood"]["measurements"].values[0, 0]
    np.testing.assert_allclose(in_pymc, slow, rtol=0, atol=0.01)


def random_parameters(spec, catalog, rng):
    labels, index = coordinates(spec, catalog), ["SFR", "MHI", "MH2"].index
    demo = {name: np.array(value) for name, value in sf.model.DEMO_PARAMETERS.items()}
    demo |= {"lg_bend_mass": np.array(10.3), "covariate_slope": np.array(3.0)}
    quiescent = {"logit": -0.5, "slope": 1.0, "gap": 1.2, "gap_slope": 0.0, "lg_shape": 0.0}
    demo |= {f"quiescent_{name}": np.array(value) for name, value in quiescent.items()}
    chosen, parameters = [index(name) for name in spec.names], {}
    for name, dims in dimensions(spec).items():
        centre = demo[name.removeprefix("group_")]
        centre = centre[np.ix_(*[chosen] * centre.ndim)]
        scatter = {"correlation": 0.0, "outlier_fraction": 0.01}.get(name, 0.15)
        parameters[name] = rng.normal(centre, scatter, [len(labels[dim]) for dim in dims])
    return parameters


@pytest.mark.parametrize("zeros", OPTIONS["zeros"])
@pytest.mark.parametrize("variables", OPTIONS["variables"], ids="+".join)
def test_every_combination_of_options_has_the_reference_likelihood(variables, zeros):
    """Each gets three galaxies of its own. The choice of priors has no part in a likelihood.

    A quiescent population joins every fifth combination.
    """
    rng, everything = np.random.default_rng(4), design(variables)
    fixed = {"variables": variables, "zeros": zeros, "defaults": "weak"}
    rows = [row for row in PRODUCT if fixed.items() <= row.items()]
    for row in [
        *(row for row in rows if not row["quiescent"]),
        *[row for row in rows if row["quiescent"]][::5],
    ]:
        catalog = everything.subset(rng.choice(len(everything), 3, replace=False))
        spec = sf.ModelSpec(**row).for_catalog(catalog)
        parameters = random_parameters(spec, catalog, rng)
        slow = reference.model_log_likelihood(catalog, parameters, spec, order=6)
        direct = sf.log_likelihood(catalog, parameters, model=spec)
        np.testing.assert_allclose(direct, slow, rtol=0, atol=0.01, err_msg=repr(spec))


def test_gradient_matches_differences(case):
    flat = case.flat
    outputs = [flat.logp_graph, pytensor.grad(flat.logp_graph, flat.x)]
    function = pytensor.function([flat.x], outputs, mode=pytensor.Mode("py", None))
    gradient = function(case.x)[1]
    for direction in np.random.default_rng(2).standard_normal((3, len(case.x))):
        ahead, behind = (function(case.x + h * direction)[0] for h in (1e-5, -1e-5))
        assert gradient @ direction == pytest.approx((ahead - behind) / 2e-5, rel=1e-4, abs=1e-4)


def test_simulator_follows_the_density(case):
    """Each galaxy's chance to lie beyond all of its thresholds at once is a likelihood."""
    data, copies = case.design.measurements, 1500
    kind = np.where(data.kind == Kind.DETECTED, Kind.UPPER_LIMIT, data.kind)
    limits = case.design.with_measurements(replace(data, kind=kind))
    chance = np.exp(sf.log_likelihood(limits, case.parameters, model=case.spec))
    many = limits.subset(np.tile(np.arange(len(limits)), copies))
    seen = simulate(many, case.parameters, model=case.spec, seed=3).measurements
    share = (seen.kind == many.measurements.kind).all(axis=1).reshape(copies, -1).mean(axis=0)
    assert (abs(share - chance) <= 4 * np.sqrt(chance * (1 - chance) / copies) + 1e-3).all()


def test_saving_and_loading_lose_nothing(case, tmp_path):
    case.fit.save(tmp_path / "posterior.nc")
    loaded = sf.load(tmp_path)
    assert loaded.spec == case.spec
    parameters = {name: x[0] for name, x in loaded.draws().items()}
    np.testing.assert_equal(parameters, case.parameters)
    again = sf.log_likelihood(loaded.catalog, parameters, model=loaded.spec)
    stored = loaded["log_likelihood"]["measurements"].values[0, 0]
    np.testing.assert_allclose(again, stored, rtol=0, atol=0.01)
