"""Which model predicts new galaxies best: leave-one-out cross-validation, galaxy by galaxy."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from sfpymc._errors import InputError
from sfpymc._rounding import with_error
from sfpymc._types import Floats, PathLike
from sfpymc.inference.comparison.alignment import Alignment, align, measurements_of, weights_of
from sfpymc.inference.comparison.leave_one_out import Loo, pointwise, psis_loo, repaired_by_refit
from sfpymc.inference.result import FILE_NAME, Fit, load

# A model wins only if it leads by 4 in elpd (Sivula et al. 2020), and by two standard errors.
_LEAST_LEAD = 4.0
_LEAST_ERRORS = 2.0
_STACKING_STEPS = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. Densities are in the units of the first fit given.

    Parameters
    ----------
    table : pandas.DataFrame
        A row for each model, the best first. `elpd` is the sum of the galaxies' leave-one-out log
        predictive densities, `elpd_diff` ± `dse` its difference from the best, `p_loo` the
        effective number of parameters, and `weight` the model's share in the best blend (stacking).
        `high_k` counts the galaxies whose estimates cannot be trusted, and `repaired` those whose
        estimates come from a refit.
    galaxies : pandas.DataFrame
        A row for each galaxy: its ID, mass and values, then `elpd[model]` and `pareto_k[model]`.
        In a weighted sample, each elpd is multiplied by the galaxy's weight in the fit.
    posteriors : mapping of str to mapping of str to ndarray
        Each model's `Fit.quantities`, in common units, for `plots.comparison.posteriors`.
    problems : tuple of str
        The reasons not to trust the ranking, if any.
    linear : tuple of str, optional
        The variables that the first fit has on a linear scale.
    labels : mapping of str to str, optional
        What the first fit calls its x and its variables, by their columns in `galaxies`.

    Examples
    --------
    >>> import pymc as pm
    >>> import sfpymc as sf
    >>> def fit_mean(prior_mean):
    ...     with pm.Model() as model:
    ...         mean = pm.Normal("mean", pm.Data("prior_mean", prior_mean), 0.2)
    ...         pm.Normal("y", mean, observed=[0.2, 0.9, 1.1, 1.8])
    ...     return sf.fit(model, seed=1)
    >>> comparison = sf.compare({"far": fit_mean(4.0), "near": fit_mean(1.0)})
    >>> comparison.verdict
    'near predicts best: ... ahead of far.'
    >>> comparison.differences().shape
    (4,)
    """

    table: pd.DataFrame
    galaxies: pd.DataFrame
    posteriors: Mapping[str, Mapping[str, Floats]]
    problems: tuple[str, ...]
    linear: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def ranking(self) -> tuple[str, ...]:
        """The models' names, the best first."""
        return tuple(self.table["model"])

    @property
    def reliable(self) -> bool:
        """Whether every fit converged and every galaxy's estimate can be trusted."""
        return not self.problems

    @property
    def verdict(self) -> str:
        """One plain statement of what the data prefer."""
        if self.problems:
            return " ".join(["UNRELIABLE: do not trust this ranking.", *self.problems])
        best = self.ranking[0]
        others = self.table[1:]
        close = -others["elpd_diff"] < np.maximum(_LEAST_LEAD, _LEAST_ERRORS * others["dse"])
        if close.any():
            return f"The data cannot tell {best} from {', '.join(others['model'][close])}."
        name, lag, error = others[["model", "elpd_diff", "dse"]].iloc[0]
        return f"{best} predicts best: {with_error(-lag, error)} ahead of {name}."

    def differences(self, model: str | None = None) -> Floats:
        """Return how much better the best model predicts each galaxy than another model does.

        Parameters
        ----------
        model : str, optional
            The other model's name. By default the second best.

        Returns
        -------
        ndarray of shape (galaxy,)
            The differences in elpd, which is a natural logarithm. Positive ones favour the best.

        Raises
        ------
        InputError
            If no model has that name.
        """
        model = self.ranking[1] if model is None else model
        if model not in self.ranking:
            raise InputError(f"{model!r} is not one of the models: {', '.join(self.ranking)}.")
        best = self.ranking[0]
        return (self.galaxies[f"elpd[{best}]"] - self.galaxies[f"elpd[{model}]"]).to_numpy()

    def drivers(self, model: str | None = None, *, count: int = 10) -> pd.DataFrame:
        """Return the galaxies that tell the best model from another most clearly.

        Parameters
        ----------
        model : str, optional
            The other model's name. By default the second best.
        count : int, default 10
            The number of galaxies.

        Returns
        -------
        pandas.DataFrame
            Each galaxy's ID, mass and values, and its entry of `differences` as `elpd_diff`. The
            largest in absolute value comes first.

        Raises
        ------
        InputError
            If no model has that name.
        """
        table = self.galaxies.iloc[:, : -2 * len(self.table)]  # less each model's two columns
        table = table.assign(elpd_diff=self.differences(model))
        return table.sort_values("elpd_diff", key=abs, ascending=False).head(count)

    def __repr__(self) -> str:
        status = "" if self.reliable else ", unreliable"
        return f"<Comparison on {len(self.galaxies):,} galaxies: {', '.join(self.ranking)}{status}>"

    def __str__(self) -> str:
        return f"{self.table.to_string(index=False, float_format='%.2f')}\n{self.verdict}"

    def _repr_html_(self) -> str:
        table = self.table.to_html(index=False, border=0, float_format="%.2f")
        return f"{table}<p>{escape(self.verdict)}</p>"


def compare(
    fits: Mapping[str, Fit | PathLike] | Sequence[Fit | PathLike],
    *,
    repair: bool = True,
    seed: int = 0,
    progress: bool = True,
) -> Comparison:
    """Rank fits of the same galaxies by PSIS-LOO (Vehtari, Gelman and Gabry 2017).

    Parameters
    ----------
    fits : mapping or sequence of Fit, str or path
        Fits or their folders, by name or as a list. Their units and the order of their variables
        and galaxies may differ. Their selections and their weights may not.
    repair : bool, default True
        Whether to refit a model, once, if up to 20 of its galaxies have a high Pareto k.
        Whatever is not repaired makes the comparison unreliable.
    seed : int, default 0
        The seed of those refits.
    progress : bool, default True
        Whether to show their progress.

    Returns
    -------
    sfpymc.inference.Comparison
        The ranking, each galaxy's part in it, and whether it can be trusted.

    Raises
    ------
    InputError
        If there are fewer than two fits, they are of different data, or one has no log-likelihood.

    Examples
    --------
    >>> import pymc as pm
    >>> import sfpymc as sf
    >>> def fit_mean(prior_mean):
    ...     with pm.Model() as model:
    ...         mean = pm.Normal("mean", pm.Data("prior_mean", prior_mean), 0.2)
    ...         pm.Normal("y", mean, observed=[0.2, 0.9, 1.1, 1.8])
    ...     return sf.fit(model, seed=1)
    >>> sf.compare({"far": fit_mean(4.0), "near": fit_mean(1.0)}).ranking
    ('near', 'far')
    """
    loaded = named_fits(fits)
    if len(loaded) < 2:
        raise InputError("A comparison needs two fits or more.")
    first, base = next(iter(loaded.items()))
    estimates = {}
    alignments = {}
    for name, fit in loaded.items():
        try:
            estimates[name] = psis_loo(pointwise(fit), weights_of(fit))
        except InputError as error:
            raise InputError(f"{name} cannot be compared: {error}") from None
        try:
            alignments[name] = align(fit, base)
        except InputError as error:
            raise InputError(f"{name} and {first} are not fits of the same data: {error}") from None

    weights = weights_of(base)
    factors = 1.0 if weights is None else weights
    problems = []
    for name, fit in loaded.items():
        loo = estimates[name]
        rows, log_jacobian, _, same_proportions = alignments[name]
        if repair:
            loo = repaired_by_refit(loo, fit, seed=seed, progress=progress, name=name)
        estimates[name] = loo._replace(
            elpd=factors * (loo.elpd[rows] + log_jacobian),
            within_sample=factors * (loo.within_sample[rows] + log_jacobian),
            pareto_k=loo.pareto_k[rows],
        )
        if not fit.converged:
            problems.append(" ".join([f"The fit {name} failed its checks.", *fit.problems]))
        if not same_proportions:
            problems.append(
                f"{name} and {first} differ in their proportional errors. Errors taken as quoted "
                "gain elpd even where they are wrong, so fit both with the same --errors."
            )
        if count := len(loo.doubtful):
            galaxies = "1 galaxy" if count == 1 else f"{count:,} galaxies"
            problems.append(f"In {name}, Pareto k is above {loo.good_k:.2f} for {galaxies}.")
    table = _table(estimates)
    if weights is not None:
        elpd = np.array([estimates[name].elpd for name in table["model"]]) / weights
        table["weight"] = _stacked(elpd, weights)
    table["converged"] = [loaded[name].converged for name in table["model"]]
    posteriors = {name: _in_base_units(loaded[name], alignments[name]) for name in table["model"]}
    linear: tuple[str, ...] = ()
    labels = {}
    if (catalog := base.catalog) is not None:
        linear = catalog.linear
        labels = (
            {**catalog.labels, "x": str(catalog.axis)}
            if catalog.axis.kind == "any"
            else dict(catalog.labels)
        )
    galaxies = _galaxies(base, estimates)
    return Comparison(table, galaxies, posteriors, tuple(problems), linear, labels)


def named_fits(fits: Mapping[str, Fit | PathLike] | Sequence[Fit | PathLike]) -> dict[str, Fit]:
    """Load fits. Those in a list are named after their folders, or else numbered."""
    if not isinstance(fits, Mapping):
        listed = [fits] if isinstance(fits, str | Path | Fit) else list(fits)
        names = [f"fit {i}" if isinstance(x, Fit) else _name(x) for i, x in enumerate(listed, 1)]
        if len(set(names)) < len(names):
            names = [
                n if isinstance(x, Fit) else str(x) for n, x in zip(names, listed, strict=True)
            ]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"{repeated[0]} is given twice.")
        fits = dict(zip(names, listed, strict=True))
    return {str(name): x if isinstance(x, Fit) else load(x) for name, x in fits.items()}


def _name(path: PathLike) -> str:
    """Name a saved fit after its folder, or after its file if that has a name of its own."""
    path = Path(path).absolute()
    name = path.parent.name if path.name == FILE_NAME else path.name.removesuffix(".nc")
    return os.fsencode(name).decode(errors="replace")  # in an ASCII locale it may not be text yet


def _table(estimates: Mapping[str, Loo]) -> pd.DataFrame:
    """Return `Comparison.table`, without its column `converged`."""
    # Relative to each galaxy's best, the stacking weights neither underflow nor depend on units.
    ceiling = np.max([loo.elpd for loo in estimates.values()], axis=0)
    relative = {
        name: ELPDDataLOO(
            elpd=(loo.elpd - ceiling).sum(),
            se=0.0,
            p=0.0,
            n_samples=0,
            n_data_points=len(ceiling),
            scale="log",
            warning=False,
            good_k=loo.good_k,
            elpd_i=xr.DataArray(loo.elpd - ceiling),
            pareto_k=xr.DataArray(loo.pareto_k),
        )
        for name, loo in estimates.items()
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the verdict says which models are too close to call
        ranked = arviz_stats.compare(relative, round_to="none")
    rows = [
        {
            "model": name,
            "elpd": loo.elpd.sum(),
            "elpd_diff": ranked.at[name, "elpd_diff"],
            "dse": ranked.at[name, "dse"],
            "p_loo": (loo.within_sample - loo.elpd).sum(),
            "weight": ranked.at[name, "weight"],
            "max_k": loo.pareto_k.max(),
            "high_k": len(loo.doubtful),
            "repaired": loo.repaired,
        }
        for name, loo in estimates.items()
    ]
    return pd.DataFrame(rows, index=list(estimates)).loc[ranked.index].reset_index(drop=True)


def _stacked(elpd: Floats, weights: Floats) -> Floats:
    """Return the models' shares in the blend that predicts weighted galaxies best.

    ArviZ takes no weights. This is expectation–maximisation on the (model, galaxy) `elpd`.
    """
    density = np.exp(elpd - elpd.max(axis=0))
    shares = np.full(len(elpd), 1 / len(elpd))
    for _ in range(_STACKING_STEPS):
        shares *= density @ (weights / (shares @ density)) / weights.sum()
    return shares


def _galaxies(base: Fit, estimates: Mapping[str, Loo]) -> pd.DataFrame:
    """Return `Comparison.galaxies`."""
    columns: dict[str, Floats] = {}
    for name, loo in estimates.items():
        columns |= {f"elpd[{name}]": loo.elpd, f"pareto_k[{name}]": loo.pareto_k}
    results = pd.DataFrame(columns)
    catalog = base.catalog
    about = pd.DataFrame({"ID": results.index + 1})
    if catalog is not None and len(catalog) == len(results) and measurements_of(base) is not None:
        about = pd.DataFrame(catalog.identifiers())
        signs = np.array(["", "", "<", ">"])[catalog.measurements.kind]
        for k, name in enumerate(catalog.variables):
            about[f"l_{name}"] = signs[:, k]
            about[name] = catalog.measurements.value[:, k]
    return about.join(results)


def _in_base_units(fit: Fit, alignment: Alignment) -> dict[str, Floats]:
    """Return a fit's `quantities`, in the units of the first fit."""
    measures: dict[str, str | None] = {"lg_peak": "position"}
    if fit.spec is not None:
        measures |= {each.name: each.measures for each in fit.spec.parameters}
    quantities = fit.quantities()
    if fit.regression:
        return quantities  # they depend on the predictors' units too, which need not correspond
    for variable, shift, factor in alignment.units:
        for name, draws in quantities.items():
            if not name.endswith((f"[{variable}]", f",{variable}]")):
                continue
            match measures.get(name.partition("[")[0].removeprefix("group_")):
                case "position":
                    quantities[name] = (draws - shift) / factor
                case "difference":
                    quantities[name] = draws / factor
                case "shape":
                    quantities[name] = draws + 2 * np.log10(factor)
    return quantities
