"""What benchmark_commands.py times: each command, and each public function that does real work."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from _benchmark_inputs import Inputs

import sfpymc as sf

MOST_EVOLVED = 1000  # the limit of `sfpymc evolve --draws`


class Row(NamedTuple):
    """`prepare` returns a command's arguments, or a call to time. It is not timed itself."""

    name: str
    size: Callable[[Inputs], str] | None
    prepare: Callable[[Inputs], Any]
    needs_fit: bool = False
    large: bool = True


def _counted(kind: str, unit: str, most: float = np.inf) -> Callable[[Inputs], str]:
    return lambda x: f"{min(x.size[kind], most):,} {unit}"


SURVEY = _counted("survey", "galaxies")
SIMULATION = _counted("simulation", "galaxies")
POINTS = _counted("points", "points")
POSTERIOR = _counted("posterior", "draws")
BANDS = _counted("bands", "draws")


def _two_surveys(x: Inputs) -> list:
    catalog = x.catalog()
    halves = {"even": catalog.subset(slice(0, None, 2)), "odd": catalog.subset(slice(1, None, 2))}
    return [{"catalogs": halves}]


def _in_box(x: Inputs) -> str:
    return f"{len(pd.read_csv(x.box())):,} galaxies"


def _command(name: str, size: Any, options: Callable[[Inputs], list], **more: bool) -> Row:
    return Row(f"sfpymc {name}", size, lambda x: [*name.split(), *options(x)], **more)


def _function(name: str, size: Any, arguments: Callable[[Inputs], list], **keywords: Any) -> Row:
    """The function `sf.<name>`. Any of its arguments that is a dict holds keywords."""

    def prepare(x: Inputs) -> Callable[[], object]:
        given = arguments(x)
        named = next((each for each in given if type(each) is dict), {})
        return partial(attrgetter(name)(sf), *(a for a in given if a is not named), **named)

    return Row(name, size, prepare, **keywords)


def _of_fit(name: str, more: Callable[[Inputs], list] = lambda x: []) -> Row:
    return _function(name, SURVEY, lambda x: [sf.load(x.fitted()), *more(x)], needs_fit=True)


def _of_posterior(name: str, *more: Any) -> Row:
    return _function(name, POSTERIOR, lambda x: [sf.load(x.posterior(x.size["posterior"])), *more])


def _of_shipped(name: str, more: Callable[[Inputs], list]) -> Row:
    return _function(name, SURVEY, lambda x: [sf.analysis.shipped_fit(), *more(x)])


def _imputed(x: Inputs) -> list:
    table = x.xgass_tables()[0]
    errors = table["SFRerr_best"].where(table["SFRcase_best"] < 3)
    return [table["SFR_best"], errors, {"lg_mass": table["lgMstar"]}]


def _population(x: Inputs) -> "sf.Population":
    peaks = np.add.outer(0.6 * (x.catalog().lg_mass - 10), [-0.1, 9.5, 8.8])
    return sf.Population(lg_peak=peaks, lg_shape=0.1, outlier_mean=4.0, outlier_fraction=0.05)


def _compiled_logp(x: Inputs, *, copula: bool) -> Callable[[], object]:
    """Build a model from the parts, then compile and evaluate its log density and gradient."""
    import pymc as pm

    catalog = x.catalog()
    known = _population(x)
    values = known.draw(0)[:, 0] if not copula else None

    def call() -> object:
        with pm.Model() as model:
            lg_peak = known.lg_peak + pm.Normal("shift")
            if copula:
                sf.CensoredCopula("y", catalog, sf.Population(lg_peak=lg_peak, lg_shape=0.1))
            else:
                sf.ZeroInflatedGammaMixture("y", lg_peak[:, 0], 0.1, zero_logit=-2, observed=values)
        flat = sf.inference.FlatModel(model)
        return flat.logp_and_gradient()(flat.start)

    return call


def _report(x: Inputs) -> Callable[[], object]:
    from sfpymc.plots.report import write_report

    return partial(write_report, sf.load(x.fitted()), x.folder / "report.html")


def _plot_options(x: Inputs) -> list:
    return [x.fitted(), "--out", x.folder / "figure.pdf", "--overwrite"]


def _sample(x: Inputs) -> "sf.sfs.Sample":
    return sf.sfs.read_sample(x.simulation(), mass="Mstar", sfr="SFR", resolution=0.01)


def _logs(x: Inputs) -> tuple[np.ndarray, np.ndarray]:
    return attrgetter("lg_mass", "lg_sfr")(_sample(x))


def _finder(x: Inputs) -> "sf.sfs.SFSFinder":
    return sf.sfs.SFSFinder().fit(*_logs(x))


def _space(x: Inputs) -> list:
    table = pd.read_csv(x.box())
    position = table[["x", "y", "z"]].to_numpy()
    velocity = table["vz"].to_numpy()
    return [table["lg_mass"].to_numpy(), sf.sfs.Box(position, x.size["box"], velocity=velocity)]


def _evolved_fit(x: Inputs) -> list:
    return [sf.load(x.posterior(x.size["bands"])), {"draws": x.size["bands"]}]


def _relations(x: Inputs) -> "sf.evolution.Relations":
    fit, keywords = _evolved_fit(x)
    return sf.evolution.fitted_relations(fit, **keywords)


def _solved(x: Inputs) -> list:
    grid = {"s": np.geomspace(1e8, 1e12, 50), "time": np.linspace(1, 13.8, 20)}
    return [sf.evolution.Downsizing(4, 2, index=0.7), _relations(x), grid]


def _evolve_options(x: Inputs) -> list:
    draws = min(x.size["bands"], MOST_EVOLVED)
    return ["--fit", x.posterior(draws), "--draws", draws, *x.out()]


def _points(x: Inputs) -> dict:
    return dict(pd.read_csv(x.points()).items()) | _FIT


_REGRESS = ["--x", "x", "--y", "y", "--x-error", "x_error", "--y-upper", "y_upper"]
_SFS = ["--mass", "Mstar", "--sfr", "SFR"]
_GROUPS = ["--mass", "lg_mass", "--log-mass", "--position", *"xyz", "--velocity", "vz"]
_FIT = {"seed": 1, "progress": False}
ROWS = [
    _command("--help", None, lambda x: [], large=False),
    _command("inspect", SURVEY, lambda x: [x.survey()]),
    _command("fit", SURVEY, lambda x: [x.survey(), "--seed", 1, *x.out("fit")], needs_fit=True),
    _command(
        "fit --sampler emcee --steps 20",
        SURVEY,
        lambda x: [x.survey(), "--seed", 1, *x.out("emcee")],
        needs_fit=True,
        large=False,
    ),
    _command("regress", POINTS, lambda x: [x.points(), *_REGRESS, *x.out()]),
    _command("report", SURVEY, lambda x: [x.fitted(), *x.out()], needs_fit=True),
    _command("table", SURVEY, lambda x: [x.fitted()], needs_fit=True),
    _command("plot sequences", SURVEY, _plot_options, needs_fit=True),
    _command("plot statistics", SURVEY, _plot_options, needs_fit=True),
    _command("plot residuals", SURVEY, _plot_options, needs_fit=True),
    _command("plot corner", SURVEY, _plot_options, needs_fit=True),
    _command("compare --no-repair", SURVEY, lambda x: [*x.rivals(), *x.out()], needs_fit=True),
    _command("mock", SURVEY, lambda x: ["--size", x.size["survey"], "--seed", 1, *x.out()]),
    _command("predict", SURVEY, lambda x: [x.survey(), *x.out()]),
    _command("sfs", SIMULATION, lambda x: [x.simulation(), *_SFS, *x.out()]),
    _command("groups", _in_box, lambda x: [x.box(), "--box", x.size["box"], *_GROUPS, *x.out()]),
    _command("evolve", _counted("bands", "draws", MOST_EVOLVED), _evolve_options),
    _function("catalog.read_table", SURVEY, lambda x: [x.survey()]),
    _function("read_catalog", SURVEY, lambda x: [x.survey()]),
    _function("combine_catalogs", SURVEY, _two_surveys),
    _function("catalog.alfalfa_flux_limit", SURVEY, lambda x: [np.full(x.size["survey"], 200.0)]),
    _function("catalog.join_xgass", SURVEY, lambda x: [*x.xgass_tables()]),
    _function("catalog.impute_errors", SURVEY, _imputed),
    _function("catalog.censor", SURVEY, lambda x: [pd.read_csv(x.survey()), "SFR", {"sigma": 3}]),
    _function("synthetic_survey", SURVEY, lambda x: [x.size["survey"]]),
    _function("model.simulate", SURVEY, lambda x: [x.catalog(), sf.model.DEMO_PARAMETERS]),
    _function("log_likelihood", SURVEY, lambda x: [x.catalog(), sf.model.DEMO_PARAMETERS]),
    _function("Population.draw", SURVEY, lambda x: [_population(x)]),
    _function("build_model", SURVEY, lambda x: [x.catalog()]),
    Row("CensoredCopula", SURVEY, partial(_compiled_logp, copula=True)),
    Row("ZeroInflatedGammaMixture", SURVEY, partial(_compiled_logp, copula=False)),
    # The large fit is the command's, less its report, so it is not made twice.
    _function("fit", SURVEY, lambda x: [x.catalog(), _FIT], needs_fit=True, large=False),
    _function("regress", POINTS, lambda x: [_points(x)]),
    _function("analysis.predict_y", POINTS, lambda x: [sf.regress(**_points(x)), _points(x)["x"]]),
    _function("load", SURVEY, lambda x: [x.fitted()], needs_fit=True),
    _of_fit("Fit.save", lambda x: [x.folder / "saved.nc", {"overwrite": True}]),
    _function("compare", SURVEY, lambda x: [x.rivals(), {"repair": False}], needs_fit=True),
    _of_fit("inference.prior_sensitivity"),
    _of_fit("analysis.summary"),
    _of_fit("analysis.latex_table"),
    _of_fit("analysis.methods"),
    _of_fit("analysis.predictive_check"),
    _of_fit("analysis.fitted_survey"),
    _of_fit("analysis.without_galaxies"),
    _function("analysis.visibility", SURVEY, lambda x: [sf.load(x.selected())], needs_fit=True),
    Row("plots.report.write_report", SURVEY, _report, needs_fit=True),
    _function("analysis.shipped_fit", None, lambda x: [], large=False),
    _of_posterior("analysis.sequences", np.linspace(9, 11, 21)),
    _of_posterior("analysis.population_statistics", np.linspace(9, 11, 21)),
    _of_posterior("analysis.statistics_table"),
    _of_posterior("analysis.breakdown"),
    _of_posterior("analysis.group_shares", np.linspace(9, 11, 21)),
    _of_posterior("analysis.overlay", "catinella2018"),
    _of_posterior("analysis.molecular_fraction", np.linspace(9, 11, 21)),
    _of_posterior("analysis.depletion_times"),
    _of_posterior("analysis.power_law"),
    _of_posterior("analysis.plane"),
    _of_posterior("analysis.partial_correlations"),
    _of_posterior("analysis.partial_slopes"),
    _of_posterior("analysis.isosurfaces"),
    _of_shipped("analysis.offsets", lambda x: [x.catalog()]),
    _of_shipped("analysis.apparent_depletion", lambda x: [x.catalog()]),
    _of_shipped("analysis.mock", lambda x: [x.size["survey"]]),
    _of_shipped("analysis.read_simulation", lambda x: [x.truth()]),
    _of_shipped(
        "analysis.observe",
        lambda x: [sf.analysis.read_simulation(sf.analysis.shipped_fit(), x.truth())],
    ),
    _of_shipped("analysis.predict", lambda x: [x.catalog()]),
    _function("sfs.mock_sequence", SIMULATION, lambda x: [x.size["simulation"]]),
    _function(
        "sfs.read_sample", SIMULATION, lambda x: [x.simulation(), {"mass": "Mstar", "sfr": "SFR"}]
    ),
    _function("sfs.SFSFinder.fit", SIMULATION, lambda x: [sf.sfs.SFSFinder(), *_logs(x)]),
    _function("sfs.SFSFinder.classify", SIMULATION, lambda x: [_finder(x), *_logs(x)]),
    _function("sfs.resolution_effect", SIMULATION, lambda x: [_finder(x), _sample(x)]),
    Row(
        "sfs.compare",
        SIMULATION,
        lambda x: partial(sf.sfs.compare, {"one": sf.sfs.Sample(*_logs(x))}),
    ),
    _function("sfs.mock_haloes", _in_box, lambda x: [x.size["box"], {"seed": 0}]),
    _function("sfs.find_groups", _in_box, _space),
    _function("evolution.fitted_relations", BANDS, _evolved_fit),
    _function("evolution.read_history", _counted("history", "tracks"), lambda x: [x.history()]),
    _function("evolution.fit_downsizing", BANDS, lambda x: [_relations(x)]),
    _function("evolution.solve", BANDS, _solved),
    _function("evolution.evolve", BANDS, lambda x: ["downsizing", _relations(x)]),
]
