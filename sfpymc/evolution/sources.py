"""Where the relations come from: a fit, the paper, or a user's file."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError

from sfpymc import analysis
from sfpymc._errors import InputError, faults
from sfpymc._settings import read_toml
from sfpymc._types import PathLike
from sfpymc.evolution.relations import DepletionLaw, Line, ReciprocalLaw, Relations

if TYPE_CHECKING:
    from sfpymc.inference import Fit

_ROLES = {"sfs": "sfr", "ngs": "atomic", "mgs": "molecular"}
# The depletion law's exponents and the sequences' slopes in Feldmann (2020).
_PAPER_ALPHA = -0.24
_PAPER_BETA = 0.28
_PAPER_SLOPES = {"sfs": 0.54, "ngs": 0.33, "mgs": 0.69}


def fitted_relations(
    fit: "Fit | None" = None, *, draws: int = 200, molecular_fraction: float | None = None
) -> Relations:
    """Return a fit's depletion law and sequences at 1e10 Msun, with posterior draws.

    They are the main population's. A bending sequence gives its tangent at that mass.
    A fit by group gives the whole sample's lines, as its summary does.

    Parameters
    ----------
    fit : Fit, optional
        A fit with SFR and H2. By default the shipped fit to the representative sample.
    draws : int, default 200
        The number of posterior draws.
    molecular_fraction : float, optional
        A constant MH2/M_gas. A fit without HI needs one.

    Returns
    -------
    Relations
        The relations, with an array of draws for each parameter.

    Raises
    ------
    InputError
        If there are fewer than two draws, or the fit lacks a variable that is needed.

    Examples
    --------
    >>> from sfpymc.evolution import fitted_relations
    >>> fitted_relations(draws=5).draws
    5
    """
    from sfpymc.analysis.fitted import model_of
    from sfpymc.analysis.gas.roles import lg_to_standard
    from sfpymc.analysis.sequence import at_pivot

    if draws < 2:
        raise InputError("Bands need 2 draws or more. For one curve, take the relations' median().")
    fit = analysis.shipped_fit() if fit is None else fit
    law = analysis.power_law(fit, draws=draws)
    found = at_pivot(fit, draws=draws)
    roles = model_of(fit).roles
    lg_unit = lg_to_standard(fit)
    lines: dict[str, Any] = {}
    for name, role in _ROLES.items():
        if role in roles:
            k = found.variables.index(roles[role])
            lines[name] = Line(found.lg_peak[:, 0, k] + lg_unit[role], found.slope[:, 0, k])
    depletion = DepletionLaw(law.t0, alpha=law.alpha, beta=law.beta)
    return Relations(depletion, **lines, molecular_fraction=molecular_fraction)


def paper_relations() -> Relations:
    """Return Feldmann's (2020) exponents and slopes, with the shipped fit's normalisations.

    The paper's main text gives no normalisation. The three peaks at 1e10 Msun, and the depletion
    time on the SFS there, are the medians of our fit to the same representative sample.

    Returns
    -------
    Relations
        The relations, as plain numbers without draws.

    Examples
    --------
    >>> from sfpymc.evolution import paper_relations
    >>> paper_relations().sfs.slope
    0.54
    """
    ours = fitted_relations().median()
    lines = {name: replace(getattr(ours, name), slope=x) for name, x in _PAPER_SLOPES.items()}
    # With the paper's alpha, this t0 keeps our depletion time on the SFS at 1e10 Msun.
    t0 = ours.depletion.t0 * 10 ** ((ours.depletion.alpha - _PAPER_ALPHA) * lines["sfs"].lg_peak)
    return Relations(DepletionLaw(t0, alpha=_PAPER_ALPHA, beta=_PAPER_BETA), **lines)


class _Section(BaseModel):
    """A section of the TOML file, in which unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", strict=True)


class _Depletion(_Section):
    """The section `[depletion]`."""

    t0: float
    alpha: float
    beta: float
    reciprocal: bool = False


class _Line(_Section):
    """The section of one sequence."""

    lg_peak: float
    slope: float


class _File(_Section):
    """The whole file."""

    depletion: _Depletion
    sfs: _Line | None = None
    ngs: _Line | None = None
    mgs: _Line | None = None


def read_relations(path: PathLike, *, molecular_fraction: float | None = None) -> Relations:
    """Read relations from a TOML file.

    Parameters
    ----------
    path : str or path-like
        The section `[depletion]` holds `t0` in Gyr, `alpha`, `beta` and, for that form of the law,
        `reciprocal = true`. Each of `[sfs]`, `[ngs]` and `[mgs]` holds `lg_peak` and `slope`.
    molecular_fraction : float, optional
        A constant MH2/M_gas. It is needed if the file lacks `[ngs]` or `[mgs]`.

    Returns
    -------
    Relations
        The relations, as plain numbers without draws.

    Raises
    ------
    InputError
        If the file cannot be read, or a key is unknown, missing or out of range.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sfpymc.evolution import read_relations
    >>> _ = Path("law.toml").write_text("depletion = { t0 = 0.8, alpha = -0.2, beta = 0.3 }")
    >>> read_relations("law.toml", molecular_fraction=0.2).depletion
    DepletionLaw(t0=0.8, alpha=-0.2, beta=0.3)
    """
    settings = read_toml(path)
    try:
        file = _File.model_validate(settings)
        given = file.depletion
        form = ReciprocalLaw if given.reciprocal else DepletionLaw
        sections = file.model_dump(exclude={"depletion"}, exclude_none=True)
        lines: dict[str, Any] = {name: Line(**section) for name, section in sections.items()}
        law = form(given.t0, alpha=given.alpha, beta=given.beta)
        return Relations(law, **lines, molecular_fraction=molecular_fraction)
    except ValidationError as error:
        found = "; ".join(map(str, faults(error)))
        raise InputError(f"{path}: {found}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
