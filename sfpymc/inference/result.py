"""A finished fit. Nothing here imports PyMC."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sfpymc._errors import InputError
from sfpymc._files import lock_file, prepare_folder
from sfpymc._summary import BANDS, rounded, summarize, widened
from sfpymc._types import Floats, PathLike
from sfpymc.catalog import Catalog
from sfpymc.inference.layout import element_label, whole
from sfpymc.inference.storage import JUST_UPGRADED, read_tree, write_tree
from sfpymc.model.regression import RegressionSpec, y_against_x
from sfpymc.model.relations import dimensions
from sfpymc.model.spec import ModelSpec, saved_spec

FILE_NAME = "posterior.nc"


class ConvergenceWarning(UserWarning):
    """A fit failed its checks. `Fit.problems` says why.

    Examples
    --------
    To make a failed fit stop a script:

    >>> import warnings
    >>> import sfpymc as sf
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", sf.inference.ConvergenceWarning)
    """


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Posterior draws with the data, the model, and the verdicts on the sampler and the model.

    Parameters
    ----------
    tree : xarray.DataTree
        The ArviZ DataTree, as saved. `fit["posterior"]` and `fit.posterior` reach its groups.

    Examples
    --------
    >>> import sfpymc as sf
    >>> result = sf.analysis.shipped_fit()
    >>> result.converged
    True
    >>> result.draws(100)["peak_slope"].shape
    (100, 3)
    """

    tree: xr.DataTree

    def __getitem__(self, group: str) -> Any:
        return self.tree[group]

    @property
    def posterior(self) -> xr.Dataset:
        """The draws, by chain and draw. Correlations are by `pair`, and nothing fixed is here."""
        return self.tree["posterior"].to_dataset()

    @cached_property
    def catalog(self) -> Catalog | None:
        """The galaxies that were fitted; None for a user's own model that came without them."""
        return Catalog.from_dataset(self.tree["catalog"]) if "catalog" in self.tree else None

    @cached_property
    def spec(self) -> ModelSpec | None:
        """The model's specification; None for a regression, and for a user's own model."""
        text = self.tree.attrs["specification"]
        return None if text == "null" else saved_spec(text)

    @cached_property
    def regression(self) -> RegressionSpec | None:
        """The structure of a fit by `regress`; None for any other fit."""
        text = self.tree.attrs.get("regression")
        return None if text is None else RegressionSpec(**json.loads(text))

    @property
    def problems(self) -> tuple[str, ...]:
        """The reasons not to trust this fit, if any."""
        return tuple(json.loads(self.tree.attrs["problems"]))

    @property
    def converged(self) -> bool:
        """Whether every check passed."""
        return self.tree.attrs["status"] == "converged"

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The checks' results, such as the worst `rhat` and `ess`, and `quadrature_error`."""
        return json.loads(self.tree.attrs["diagnostics"])

    @property
    def choice(self) -> str | None:
        """One sentence on how the model was chosen from the data; None if it was named."""
        return json.loads(self.tree.attrs.get("choice", "{}")).get("summary")

    @property
    def candidates(self) -> pd.DataFrame:
        """The models that were tried if none was named, from the best down.

        `gain` is a model's log evidence less that of the paper's structure or, in a regression,
        that of the simplest model. `margin` is the gain that it needed. `probability` is in
        proportion to the evidence, with no margin.
        """
        rows = json.loads(self.tree.attrs.get("choice", "{}")).get("candidates", [])
        return pd.DataFrame(rows, columns=["model", "gain", "margin", "probability"])

    @property
    def allowance(self) -> pd.DataFrame:
        """What the summaries add to their intervals, because another candidate may be right.

        There is a row for each peak, slope and scatter, unless the model was named or had no
        probable alternative. The quantiles move by these amounts, and `sd` is added in quadrature.
        The draws themselves are those of the chosen model alone.
        """
        rows = json.loads(self.tree.attrs.get("choice", "{}")).get("allowance", {})
        return pd.DataFrame.from_dict(rows, orient="index", columns=["sd", *BANDS], dtype=float)

    @property
    def verdict(self) -> str:
        """One plain statement of whether the sampler converged. See also `adequacy`."""
        if not self.converged:
            return " ".join(["FAILED: do not use these results.", *self.problems])
        checks = {
            "rhat": "R-hat ≤ {:.3f}",
            "autocorrelation_times": "{:.0f} autocorrelation times",
            "ess": "ESS ≥ {:.0f}",
            "divergences": "{} divergences",
            "quadrature_error": "quadrature error ≤ {:.1g} a galaxy",
        }
        found = self.diagnostics
        if not found.get("quadrature_error"):  # the likelihood had a closed form
            del checks["quadrature_error"]
        passed = (text.format(found[name]) for name, text in checks.items() if name in found)
        verdict = f"Converged: {', '.join(passed)}."
        if found.get("unchecked_nodes"):
            verdict += " The nodes that you gave as weights= were not checked: try more of them."
        if "weighting" in found:
            verdict += f" {found['weighting']}"
        return verdict

    @property
    def adequate(self) -> bool | None:
        """Whether the model describes the galaxies; None if that cannot be judged."""
        return json.loads(self._judged.attrs["adequacy"])["adequate"]

    @property
    def adequacy(self) -> str:
        """The verdict on the model: where it fails, what to try, and which galaxies to check.

        Each of these has its own line.
        """
        tree = self._judged
        sentences = json.loads(tree.attrs["adequacy"])["sentences"]
        if "adequacy" in tree:
            sentences += json.loads(tree["adequacy"].attrs["suspects"])
        return "\n".join(sentences)

    @cached_property
    def pits(self) -> pd.DataFrame | None:
        """Each entry's leave-one-out probability integral transform; None if there are none.

        There is a row for each entry that is not missing, with the galaxy's `ID`, `row` and
        `lgMstar` or `x`, and the `variable`. The PIT lies from `pit_low` to `pit_high`, which are
        equal for a detection. It is conditional on the variables in `given`. `chance` is the
        probability of an entry so far out in either tail, whatever the other variables are.
        """
        if "adequacy" not in self._judged or self.catalog is None:
            return None
        details = self._judged["adequacy"].to_dataset()
        galaxy, k = np.nonzero(np.isfinite(details["chance"].values))
        catalog = y_against_x(self.catalog) if self.regression else self.catalog
        table = pd.DataFrame({name: x[galaxy] for name, x in catalog.identifiers().items()})
        table.insert(1, "row", catalog.rows[galaxy] + 1)
        table["variable"] = pd.Categorical.from_codes(k, pd.Index(catalog.variables))
        table["given"] = np.array(json.loads(details.attrs["given"]), object)[k]
        for name in ("pit_low", "pit_high", "chance"):
            table[name] = details[name].values[galaxy, k]
        return table

    @property
    def misfits(self) -> pd.DataFrame | None:
        """The tests behind `adequate`, one a row; None if there are none.

        Each is of one `variable`, or of its correlation with an `other`, from `lg_mass_low` to
        `lg_mass_high`. Its `degree` is 1 for a shift, 2 for the scatter, and more for the shape.
        It `fails` if its `misfit` is beyond chance, given its `error`, and above what `matters`.
        """
        if "adequacy" not in self._judged:
            return None
        tests = json.loads(self._judged["adequacy"].attrs["tests"])
        return pd.DataFrame(tests["data"], columns=tests["columns"])

    @cached_property
    def _tabulated(self) -> "Fit":
        """For a user's own model, the fit whose parameters are the tables of its population."""
        if "population" not in self.tree:
            reason = "The model is your own, and this fit does not hold its Population."
            raise InputError(self.tree.attrs.get("no_population", reason))
        tables = self.tree["population"].to_dataset()
        groups = {"posterior": tables, "catalog": self.tree["catalog"].to_dataset()}
        tree = xr.DataTree.from_dict(groups)
        tree.attrs = self.tree.attrs | {"specification": tables.attrs["specification"]}
        return Fit(tree)

    @cached_property
    def _judged(self) -> xr.DataTree:
        """The tree with the verdict on the model, which is worked out now if it has none."""
        return self.tree if "adequacy" in self.tree.attrs else judged(self).tree

    def draws(self, count: int | None = None) -> dict[str, Floats]:
        """Return the public parameters with the chains joined and evenly thinned.

        Parameters
        ----------
        count : int, optional
            The most draws. By default 100,000, which only a large ensemble of emcee's exceeds.

        Returns
        -------
        dict of str to ndarray of shape (draw, ...)
            Each parameter's draws as a whole array, with any fixed elements. A correlation is a
            matrix here, whereas `posterior` holds its distinct pairs.
        """
        posterior = self.posterior
        total = posterior.sizes["chain"] * posterior.sizes["draw"]
        index = np.linspace(0, total - 1, min(count or 100_000, total)).round().astype(int)
        names = posterior.data_vars if self.spec is None else dimensions(self.spec)
        return {str(name): whole(self.tree, str(name), index) for name in names}

    def quantities(self) -> dict[str, Floats]:
        """Return the draws of each element of each parameter, leaving out constants.

        Returns
        -------
        dict of str to ndarray of shape (chain, draw)
            The draws, under names like `peak_slope[SFR]`.
        """
        posterior = self.posterior
        names = list(self.draws(1))
        if self.spec is not None:
            names += [each.name for each in self.spec.parameters if each.role == "spread"]
            names += json.loads(self.tree.attrs.get("added_parameters", "[]"))
        rows: dict[str, Floats] = {}
        for name in (name for name in names if name in posterior):
            rows |= element_rows(name, posterior[name])
        return rows

    def summary(self) -> pd.DataFrame:
        """Return the medians and intervals of the `quantities`.

        The intervals include the `allowance` for other probable models.
        `sfpymc.analysis.summary` adds the derived quantities.

        Returns
        -------
        pandas.DataFrame
            A row for each `quantity`: its `median`, `sd`, and the quantiles `q025`, `q16`, `q84`
            and `q975`.
        """
        return widened(summarize(self.quantities()), self.allowance)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the fit to a netCDF file, all or nothing, with the checksums that `load` verifies.

        Parameters
        ----------
        path : str or path
            The file. Its folder is made if need be.
        overwrite : bool, default False
            Whether to replace a file that exists.

        Raises
        ------
        InputError
            If the file exists, cannot be written, or is being written by another run.
        """
        path = Path(path)
        prepare_folder(path.parent, [])
        with lock_file(path):
            prepare_folder(path.parent, [path.name], overwrite=overwrite)
            write_tree(self.tree, path)

    def __repr__(self) -> str:
        sizes = self.posterior.sizes
        attrs = self.tree.attrs
        draws = f"{sizes['chain']} × {sizes['draw']} draws"
        return f"<Fit by {attrs['sampler']}: {draws}, {attrs['status']}>"

    def __str__(self) -> str:
        table = rounded(self.summary()).to_string(index=False)
        return "\n".join([*self._statements(), table])

    def _repr_html_(self) -> str:
        table = rounded(self.summary()).to_html(index=False, border=0)
        return "".join(f"<p>{escape(line)}</p>" for line in self._statements()) + table

    def _statements(self) -> list[str]:
        """The two verdicts and the choice of model, line by line."""
        choice = [self.choice] if self.choice else []
        lines = [self.verdict, *self.adequacy.splitlines(), *choice]
        if self.spec is not None and self.spec.group:
            lines.append(
                "Here lg_peak and the other pooled parameters are plain averages of the groups. "
                "For the whole sample, use sfpymc.analysis.summary."
            )
        return lines


def specified(fit: Fit) -> tuple[Fit, ModelSpec]:
    """Return the fit whose draws give each galaxy's population, and the model that they are for.

    That is the fit itself, unless its model is the user's own. An `InputError` says why there is
    none.
    """
    source = fit._tabulated if fit.spec is None else fit
    assert source.spec is not None
    return source, source.spec


def completed(fit: Fit) -> Fit:
    """Return a copy of a fit with the draws of its derived quantities, and with replicates."""
    from sfpymc.analysis.derived import with_derived
    from sfpymc.inference import predictive  # loads the compiled likelihood

    # A model may have no population, or the draws of a failed fit may be too wild to use.
    with np.errstate(all="ignore"), suppress(InputError, np.linalg.LinAlgError):
        source, spec = specified(fit)
        if fit.spec is not None:
            fit = with_derived(fit)
        if source.catalog is not None and "log_likelihood" in fit.tree:
            simulator = predictive.simulator_of(source.tree, source.catalog, spec)
            fit = Fit(predictive.with_replicates(fit.tree, simulator))
    return fit


def judged(fit: Fit, by: Fit | None = None) -> Fit:
    """Return a copy of a fit that holds the verdict on its model, by its own draws or another's."""
    return with_judgement(fit, lambda: _judge(by or fit))


def with_judgement(fit: Fit, judge: Callable[[], tuple[bool, list[str], xr.Dataset]]) -> Fit:
    """Return a copy of a fit with a verdict, or with the reason why `judge` can give none."""
    tree = fit.tree.copy()
    try:
        adequate, sentences, tree["adequacy"] = judge()
    except InputError as reason:
        adequate = None
        sentences = [f"Not judged. {reason}"]
    if adequate is not None and not fit.converged:
        sentences.append("The sampler failed, so this verdict on the model is provisional.")
    tree.attrs["adequacy"] = json.dumps({"adequate": adequate, "sentences": sentences})
    return Fit(tree)


def _judge(fit: Fit) -> tuple[bool, list[str], xr.Dataset]:
    """Judge a fit's model, or raise an InputError that says why that cannot be done."""
    source, spec = specified(fit)
    if fit.catalog is None:
        raise InputError("This fit does not hold its galaxies.")
    from sfpymc.inference import adequacy  # loads the compiled likelihood

    draws = source.draws(adequacy.draws_needed(fit.catalog, spec))
    return adequacy.judge(fit.catalog, spec, draws, was_chosen=fit.choice is not None)


def element_rows(name: str, draws: xr.DataArray) -> Mapping[str, Floats]:
    """One row for each element that varies."""
    rows = {}
    for index in np.ndindex(draws.shape[2:]):
        values = draws.values[:, :, *index]
        label = element_label(draws, index)
        if np.ptp(values) != 0:
            rows[f"{name}[{label}]" if label else name] = values
    return rows


def load(path: PathLike) -> Fit:
    """Read a saved fit, and verify its checksums.

    Parameters
    ----------
    path : str or path
        A `posterior.nc`, or the folder that holds one.

    Returns
    -------
    Fit
        The fit, in the present format whichever release saved it.

    Raises
    ------
    InputError
        If the file is absent, damaged, not a fit, or from a newer sfpymc.

    Examples
    --------
    >>> import sfpymc as sf
    >>> sf.analysis.shipped_fit().save("fiducial/posterior.nc")
    >>> sf.load("fiducial").converged
    True
    """
    path = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"There is no saved fit at {path}.")
    fit = Fit(read_tree(path))
    return completed(fit) if fit.tree.attrs.pop(JUST_UPGRADED, False) else fit
