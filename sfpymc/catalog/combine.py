"""Putting several surveys in one catalogue."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.catalog.catalog import Catalog
from sfpymc.catalog.conventions import UNITS
from sfpymc.catalog.io.table import fold
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.membership import SURVEY_COLUMN, Surveys
from sfpymc.catalog.selection import Selection, effective_weights
from sfpymc.catalog.shared import MASS_KEY, ErrorCorrelation, SharedError
from sfpymc.catalog.units import conversion

type _Catalogs = Mapping[str, Catalog]


def combine_catalogs(
    catalogs: Mapping[str, Catalog],
    *,
    calibrate: Mapping[str, float | Mapping[str, float]] | None = None,
    match: str | Mapping[str, str] | None = None,
) -> Catalog:
    """Put several surveys in one catalogue, each with its own selection.

    A variable that a survey lacks is a gap for its galaxies. Units are converted to those of the
    first survey that has the variable. The further column `survey` holds the names.

    Parameters
    ----------
    catalogs : mapping of str to Catalog
        Two or more surveys, by name. They need the same x.
    calibrate : mapping of str to float or mapping, optional
        The surveys that have a calibration offset to fit, each with the width of its prior: in dex
        or, on a linear scale, in the variable's unit. ``{"wide": {"MHI": 0.1}}`` names the
        variables, and ``{"wide": 0.1}`` means all that another survey measures too.
    match : str or mapping of str to str, optional
        What identifies a galaxy in every survey: "ID" or a further column, or one of these for each
        survey. A galaxy is then kept only in the first survey that lists it, which must be
        complete. By default every row is another galaxy.

    Returns
    -------
    Catalog
        The galaxies of all the surveys, in order.

    Raises
    ------
    InputError
        If the surveys differ in x, in a variable's scale or in a unit that cannot be converted, or
        if a variable is left without a survey that has no offset.

    Examples
    --------
    >>> import sfpymc as sf
    >>> deep = sf.synthetic_survey(30, seed=1)
    >>> wide = sf.synthetic_survey(50, seed=2).with_variables(["MHI"])
    >>> sf.combine_catalogs({"deep": deep, "wide": wide}, calibrate={"wide": 0.1}).surveys
    <Surveys: deep (30), wide (50)>
    """
    _check_surveys(catalogs)
    if match is not None:
        catalogs = _without_repeats(catalogs, match)
    parts = list(catalogs.values())
    variables = tuple(dict.fromkeys(name for part in parts for name in part.variables))
    if len(set(map(fold, variables))) < len(variables):
        raise InputError(f"The surveys spell a variable in two ways: {', '.join(variables)}.")
    units = {name: _common_unit(catalogs, name) for name in variables}
    entries = [_entries(part, units) for part in parts]
    measurements = Measurements.concatenate([each for each, _ in entries])
    surveys = Surveys(
        tuple(catalogs),
        np.repeat(np.arange(len(parts)), [len(part) for part in parts]),
        _calibration(catalogs, variables, calibrate or {}),
        sources=[part.source for part in parts],
        source_columns=[part.source_columns for part in parts],
    )
    surveys.check_anchors(measurements.kind != Kind.MISSING, variables)
    ids, notes = _ids(catalogs, are_matched=match is not None)
    notes += _notes(catalogs)
    axis = parts[0].axis
    x_errors = [part.x_error for part in parts]
    has_x_errors = any(each is not None for each in x_errors)
    scales = {name: _scale(part, name) for part in parts for name in part.variables}
    return Catalog(
        variables,
        np.concatenate([part.x for part in parts]),
        measurements,
        _joined(parts, x_errors, np.nan) if has_x_errors else None,
        _columns(parts) | {SURVEY_COLUMN: np.array(surveys.names)[surveys.index]},
        shared_errors=_shared_errors(catalogs),
        error_correlations=_error_correlations(parts),
        selection=Selection.concatenate([each for _, each in entries]),
        weights=_weights(parts),
        surveys=surveys,
        ids=ids,
        rows=np.concatenate([part.rows for part in parts]),
        units=tuple(units.values()),
        scales=tuple(scales.values()),
        labels={name: label for part in parts[::-1] for name, label in part.labels.items()},
        axis=replace(axis, step=None) if axis.kind == "any" else axis,
        x_asymmetry=np.concatenate([part.x_asymmetry for part in parts]),
        source=" and ".join(dict.fromkeys(surveys.sources)),
        cuts={
            f"{label} in {name}": count
            for name, part in catalogs.items()
            for label, count in part.cuts.items()
        },
        notes=tuple(notes),
    )


def _check_surveys(catalogs: _Catalogs) -> None:
    """Refuse anything but two or more single surveys with the same x."""
    is_mapping = isinstance(catalogs, Mapping) and len(catalogs) >= 2
    if not is_mapping or not all(isinstance(each, Catalog) for each in catalogs.values()):
        raise InputError('Give two or more catalogues by name, as in {"deep": a, "wide": b}.')
    first, reference = next(iter(catalogs.items()))
    for name, part in catalogs.items():
        if part.surveys is not None:
            raise InputError(f"{name} already holds several surveys. Combine them all at once.")
        if not part.axis.is_like(reference.axis):
            ours, theirs = (x.axis if x.axis.exists else "no x" for x in (reference, part))
            raise InputError(
                f"{first} has {ours}, but {name} has {theirs}. Read x with the same label and "
                "unit in every survey."
            )


def _without_repeats(catalogs: _Catalogs, match: str | Mapping[str, str]) -> dict[str, Catalog]:
    """Leave out, and count, the galaxies that an earlier survey lists."""
    columns = dict.fromkeys(catalogs, match) if isinstance(match, str) else match
    if set(columns) != set(catalogs):
        raise InputError(f"match needs a column for each of the surveys {', '.join(catalogs)}.")
    kept = {}
    listed: dict[str, pd.Series] = {}
    for name, part in catalogs.items():
        column = columns[name]
        if column != "ID" and column not in part.columns:
            raise InputError(f"{name} has no column {column!r}; read it with keep=[{column!r}].")
        keys = _as_text(part.ids if column == "ID" else part.columns[column])
        is_new = np.ones(len(part), bool)
        cuts = dict(part.cuts)
        for earlier, known in listed.items():
            is_repeat = keys.isin(known).to_numpy() & is_new
            is_selected = (
                catalogs[earlier].selected_variables or catalogs[earlier].weights is not None
            )
            if is_repeat.any() and is_selected:
                raise InputError(
                    f"{is_repeat.sum():,} galaxies of {name} are also in {earlier}, which is not "
                    f"complete. Leaving them out of {name} would bias it. List a complete survey "
                    "first, or cut the surveys to different parts of the sky."
                )
            cuts[f"repeats of {earlier}"] = int(is_repeat.sum())
            is_new &= ~is_repeat
        if not is_new.any():
            raise InputError(f"Every galaxy of {name} is in an earlier survey, by {column!r}.")
        kept[name] = replace(part.subset(is_new), cuts=cuts, notes=part.notes)
        listed[name] = keys[keys != ""]
    return kept


def _as_text(values: np.ndarray) -> pd.Series:
    """Return IDs or labels as text in which 3 and 3.0 are alike, with "" for a gap."""
    return pd.Series(values).astype("str").fillna("").str.removesuffix(".0")


def _scale(part: Catalog, variable: str) -> str:
    """Return the name of a variable's scale."""
    return str(part.scales[part.variables.index(variable)].name)


def _common_unit(catalogs: _Catalogs, variable: str) -> str:
    """Return a variable's first known unit, and refuse surveys that cannot be put in it."""
    having = {name: part for name, part in catalogs.items() if variable in part.variables}
    units = {name: part.units[part.variables.index(variable)] for name, part in having.items()}
    first = next((name for name in units if units[name]), next(iter(units)))
    scale = _scale(having[first], variable)
    for name, unit in units.items():
        if _scale(having[name], variable) != scale:
            raise InputError(f"{variable} needs the same fit_scale in {first} and in {name}.")
        can_be_converted = scale == "log" and np.isfinite(conversion(unit, units[first]))
        may_be_the_same = unit == units[first] or (not unit and variable not in UNITS)
        if not (can_be_converted or may_be_the_same):
            raise InputError(
                f"{variable} is in {units[first]} in {first}, but in {unit or 'an unknown unit'} "
                f"in {name}. Make them agree, with unit and scale in the column mapping."
            )
    return units[first]


def _entries(part: Catalog, units: Mapping[str, str]) -> tuple[Measurements, Selection]:
    """Return one survey's measurements and selection, for all variables in their common units."""
    is_absent = np.array([name not in part.variables for name in units])
    index = [part.variables.index(name) if name in part.variables else 0 for name in units]
    pairs = zip(index, units.values(), strict=True)
    factor = np.nan_to_num([conversion(part.units[k], unit) for k, unit in pairs], nan=1.0)
    data = part.measurements[:, index].with_gaps(is_absent)
    error = data.error * np.where(data.dex, 1.0, factor)
    data = replace(data, value=data.value * factor, error=error)
    if part.selection is None:
        return data, Selection(np.full(data.value.shape, np.nan))
    cuts = part.selection[:, index].without(is_absent)
    return data, Selection(cuts.above * factor, cuts.below * factor, cuts.width)


def _calibration(
    catalogs: _Catalogs, variables: Sequence[str], calibrate: Mapping[str, Any]
) -> Floats:
    """Return the (survey, variable) widths of the offsets' priors."""
    if not isinstance(calibrate, Mapping) or not set(calibrate) <= set(catalogs):
        raise InputError(
            f"calibrate gives widths for some of the surveys {', '.join(catalogs)}, as in "
            f'{{"{list(catalogs)[-1]}": 0.1}}, not {calibrate!r}.'
        )
    measured = {
        name: {v for v, gaps in part.counts()["missing"].items() if gaps < len(part)}
        for name, part in catalogs.items()
    }
    calibration = np.zeros((len(catalogs), len(variables)))
    for name, given in calibrate.items():
        elsewhere = set().union(*(each for other, each in measured.items() if other != name))
        common = measured[name] & elsewhere
        widths = given if isinstance(given, Mapping) else dict.fromkeys(common, given)
        if not widths or not set(widths) <= common:
            raise InputError(
                f"{name} can be calibrated only in variables that another survey measures too: "
                f"{', '.join(sorted(map(str, common))) or 'there are none'}."
            )
        for variable, width in widths.items():
            if isinstance(width, bool) or not isinstance(width, Real):
                raise InputError(f"calibrate takes a prior's width, such as 0.1, not {width!r}.")
            calibration[list(catalogs).index(name), variables.index(variable)] = width
    return calibration


def _joined(parts: Sequence[Catalog], arrays: Sequence[Any], fill: Any) -> np.ndarray:
    """Join an array for each survey, with `fill` for the galaxies of those that have None."""
    pairs = zip(parts, arrays, strict=True)
    return np.concatenate([np.full(len(part), fill) if x is None else x for part, x in pairs])


def _columns(parts: Sequence[Catalog]) -> dict[str, np.ndarray]:
    """Return the further columns of all surveys, which are empty where a survey lacks one."""
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        arrays = [part.columns.get(name) for part in parts]
        if any(each is not None and each.dtype.kind == "U" for each in arrays):
            texts = [None if each is None else _as_text(each).to_numpy(str) for each in arrays]
            columns[name] = _joined(parts, texts, "")
        else:
            columns[name] = _joined(parts, arrays, np.nan)
    return columns


def _ids(catalogs: _Catalogs, *, are_matched: bool) -> tuple[np.ndarray, list[str]]:
    """Return the IDs, with the surveys' names before them if they would be ambiguous, and notes."""
    ids = {name: _as_text(part.ids) for name, part in catalogs.items()}
    if not pd.concat([each.drop_duplicates() for each in ids.values()]).duplicated().any():
        arrays = [part.ids for part in catalogs.values()]
        are_whole = all(each.dtype.kind == "i" for each in arrays)
        return np.concatenate(arrays if are_whole else [x.to_numpy(str) for x in ids.values()]), []
    named = [ids[k] for k, part in catalogs.items() if not np.array_equal(part.ids, part.rows + 1)]
    notes = []
    if named and not are_matched:
        repeats = pd.concat([each.drop_duplicates() for each in named]).duplicated().sum()
        if repeats:
            notes.append(
                f"{repeats:,} IDs are in two surveys. If they are the same galaxies, give match, "
                "or they count twice"
            )
    return np.concatenate([(f"{name}:" + each).to_numpy(str) for name, each in ids.items()]), notes


def _notes(catalogs: _Catalogs) -> list[str]:
    """Return the surveys' own notes, and what only some of them have."""
    notes = [f"{note} ({name})" for name, part in catalogs.items() for note in part.notes]
    lacking = [name for name, part in catalogs.items() if part.x_error is None]
    if 0 < len(lacking) < len(catalogs):
        noun = catalogs[lacking[0]].axis.noun
        notes.append(
            f"{noun}: no errors in {', '.join(lacking)}. A model with such errors needs them in "
            "every survey; one number will do"
        )
    if any(part.weights is not None for part in catalogs.values()):
        notes.append(
            "Each survey's weights are scaled to add up to its effective number of galaxies"
        )
    return notes


def _weights(parts: Sequence[Catalog]) -> Floats | None:
    """Return weights that add up to each survey's effective size, whatever scale they had."""
    if all(part.weights is None for part in parts):
        return None
    scaled = [None if part.weights is None else effective_weights(part.weights) for part in parts]
    return _joined(parts, scaled, 1.0)


def _shared_errors(catalogs: _Catalogs) -> list[SharedError]:
    """Return the surveys' shared errors. Those of one name become one, if their powers agree."""
    parts = list(catalogs.values())
    found = []
    for name in dict.fromkeys(each.name for part in parts for each in part.shared_errors):
        own = {
            survey: each
            for survey, part in catalogs.items()
            for each in part.shared_errors
            if each.name == name
        }
        powers = {key: power for each in own.values() for key, power in each.powers.items()}
        agree = all(
            each.powers.get(key, 0.0) == powers.get(key, 0.0)
            for survey, each in own.items()
            for key in (MASS_KEY, *catalogs[survey].variables)
        )
        for group in [own] if agree else [{survey: each} for survey, each in own.items()]:
            errors = _joined(parts, [group[k].error if k in group else None for k in catalogs], 0.0)
            survey, each = next(iter(group.items()))
            label = name if agree else f"{name}_{survey}"
            found.append(SharedError(label, errors, powers if agree else each.powers))
    return found


def _error_correlations(parts: Sequence[Catalog]) -> list[ErrorCorrelation]:
    """Return the surveys' error correlations, which are 0 where a survey states none."""
    own = [{frozenset(x.between): x.value for x in part.error_correlations} for part in parts]
    pairs = {frozenset(x.between): x.between for part in parts for x in part.error_correlations}
    return [
        ErrorCorrelation(between, _joined(parts, [each.get(pair) for each in own], 0.0))
        for pair, between in pairs.items()
    ]
