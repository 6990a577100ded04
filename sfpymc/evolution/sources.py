"""Where the relations come from: a fit, the paper, or a user's file."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError

from sfpymc import analysis
from sfpymc._errors import InputError, faults
from sfpymc._types import PathLike
from sfpymc.evolution.relations import DepletionLaw, Line, ReciprocalLaw, Relations

if TYPE_CHECKING:
    from sfpymc.inference import Fit

_ROLES = {"sfs": "sfr", "ngs": "atomic", "mgs": "molecular"}
# Feldmann (2020)
_PAPER_ALPHA, _PAPER_BETA = -0.24, 0.28
_PAPER_SLOPES = {"sfs": 0.54, "ngs": 0.33, "mgs": 0.69}


def fitted_relations(
    fit: "Fit | None" = None, *, draws: int = 200, molecular_fraction: float | None = None
) -> Relations:
    """Return a fit's depletion law and sequences at 1e10 Msun, for `draws` posterior draws.

    The default is the shipped fit to the representative sample. A fit without HI needs a
    `molecular_fraction`.
    """
    from sfpymc.analysis.fitted import lg_to_standard, model_of

    if draws < 2:
        raise InputError("Bands need 2 draws or more. For one curve, take the relations' median().")
    fit = analysis.shipped_fit() if fit is None else fit
    law, found = analysis.power_law(fit, draws=draws), analysis.sequences(fit, draws=draws)
    roles, lg_unit = model_of(fit).roles, lg_to_standard(fit)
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
    """
    ours = fitted_relations().median()
    lines = {name: replace(getattr(ours, name), slope=x) for name, x in _PAPER_SLOPES.items()}
    t0 = ours.depletion.t0 * 10 ** ((ours.depletion.alpha - _PAPER_ALPHA) * lines["sfs"].lg_peak)
    return Relations(DepletionLaw(t0, alpha=_PAPER_ALPHA, beta=_PAPER_BETA), **lines)


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Depletion(_Section):
    t0: float
    alpha: float
    beta: float
    reciprocal: bool = False


class _Line(_Section):
    lg_peak: float
    slope: float


class _File(_Section):
    depletion: _Depletion
    sfs: _Line | None = None
    ngs: _Line | None = None
    mgs: _Line | None = None


def read_relations(path: PathLike, *, molecular_fraction: float | None = None) -> Relations:
    """Read relations from a TOML file.

    The section `[depletion]` holds `t0`, `alpha`, `beta` and, for that form, `reciprocal = true`.
    Each of `[sfs]`, `[ngs]` and `[mgs]` holds `lg_peak` and `slope`. Without the last two, give a
    `molecular_fraction`.
    """
    try:
        file = _File.model_validate(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
        given = file.depletion
        form = ReciprocalLaw if given.reciprocal else DepletionLaw
        sections = {name: getattr(file, name) for name in _ROLES}
        lines: dict[str, Any] = {name: x and Line(**dict(x)) for name, x in sections.items()}
        law = form(given.t0, alpha=given.alpha, beta=given.beta)
        return Relations(law, **lines, molecular_fraction=molecular_fraction)
    except ValidationError as error:
        found = "; ".join(map(str, faults(error)))
        raise InputError(f"{path}: {found}.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
