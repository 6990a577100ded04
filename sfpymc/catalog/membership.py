"""Which survey each galaxy of a combined catalogue came from."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sfpymc._errors import InputError
from sfpymc._types import Bools
from sfpymc.catalog.conventions import SURVEY
from sfpymc.catalog.io.table import Table

SURVEY_COLUMN = "survey"  # the further column that holds each galaxy's survey


@dataclass(frozen=True, eq=False)
class Surveys:
    """The surveys in one catalogue, and the calibration offsets to fit between them.

    Indexing picks galaxies. Every survey keeps its place, even if none of its galaxies is left.

    Parameters
    ----------
    names : sequence of str
        The surveys' names.
    index : array_like of int of shape (galaxy,)
        Each galaxy's index into `names`.
    calibration : array_like of shape (survey, variable), default 0
        The prior width of an offset to fit, by which a survey's values are too high. It is in dex
        or, on a linear scale, in the variable's unit. 0 means that there is no offset. Each
        variable needs an anchor: a survey that measures it, and has no offset.
    sources : sequence of str, optional
        Each survey's file, for messages.
    source_columns : sequence of mapping of str to str, optional
        For each survey, the column that each variable came from.

    Raises
    ------
    InputError
        If a name is repeated, an index or a width cannot be, or all surveys have an offset.

    Examples
    --------
    >>> import sfpymc as sf
    >>> sf.catalog.Surveys(["deep", "wide"], [0, 1, 1], [[0.0], [0.1]])
    <Surveys: deep (1), wide (2)>
    """

    names: tuple[str, ...]
    index: Any
    calibration: Any = 0.0
    _: KW_ONLY
    sources: Sequence[str] = ()
    source_columns: Sequence[Mapping[str, str]] = ()

    def __post_init__(self) -> None:
        names = tuple(map(str, self.names))
        index = np.array(self.index, np.int64, ndmin=1)
        calibration = np.array(self.calibration, float)
        if calibration.ndim == 0:
            calibration = np.full((len(names), 1), calibration)
        if len(set(names)) < len(names) or "" in names:
            raise InputError(f"Each survey needs a name of its own, not {names}.")
        if ((index < 0) | (index >= len(names)) | (index != self.index)).any():
            raise InputError(f"A galaxy's survey is an index from 0 to {len(names) - 1}.")
        if calibration.ndim != 2 or len(calibration) != len(names):
            raise InputError(
                f"The calibration has the shape {calibration.shape}. It needs a row for each of "
                f"the {len(names)} surveys, and a column for each variable."
            )
        if not (np.isfinite(calibration) & (calibration >= 0)).all():
            raise InputError("The prior width of a calibration offset is finite, and 0 or more.")
        if (calibration > 0).all(axis=0).any():
            raise InputError(
                "Every survey has a calibration offset for one variable, so nothing fixes its "
                "level. Leave one survey without an offset."
            )
        index.flags.writeable = False
        calibration.flags.writeable = False
        settled = {
            "names": names,
            "index": index,
            "calibration": calibration,
            "sources": tuple(self.sources),
            "source_columns": tuple(map(dict, self.source_columns)),
        }
        for name, value in settled.items():
            object.__setattr__(self, name, value)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, index=self.index[rows])

    def __repr__(self) -> str:
        return f"<Surveys: {self}>"

    def __str__(self) -> str:
        counts = np.bincount(self.index, minlength=len(self.names))
        return ", ".join(f"{name} ({n:,})" for name, n in zip(self.names, counts, strict=True))

    def check_anchors(self, is_measured: Bools, variables: Sequence[str]) -> None:
        """Refuse a variable that is measured only by surveys with an offset.

        A `Catalog` does not insist on this, because a part of one may lack the anchor's galaxies.

        Parameters
        ----------
        is_measured : array_like of bool of shape (galaxy, variable)
            The entries that are not gaps.
        variables : sequence of str
            The variables' names.

        Raises
        ------
        InputError
            If a variable has no anchor.
        """
        has_offset = self.calibration[self.index] > 0
        is_anchored = (is_measured & ~has_offset).any(axis=0)
        if (bad := (is_measured & has_offset).any(axis=0) & ~is_anchored).any():
            raise InputError(
                f"Every survey that measures {variables[int(bad.argmax())]} has a calibration "
                "offset for it, so nothing fixes its level. Leave one of them without an offset."
            )

    def describe_offsets(self, variables: Sequence[str]) -> list[str]:
        """Return the calibration offsets in words.

        Parameters
        ----------
        variables : sequence of str
            The variables' names.

        Returns
        -------
        list of str
            A line for each offset.
        """
        return [
            f"{variables[k]}: {self.names[s]} has a calibration offset to fit, with a prior width "
            f"of {self.calibration[s, k]:g}"
            for s, k in np.argwhere(self.calibration > 0)
        ]


def standard_columns(surveys: Surveys, variables: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the columns from which `read_membership` reads the surveys back."""
    columns = {SURVEY: np.array(surveys.names)[surveys.index]}
    for name, widths in zip(variables, surveys.calibration.T, strict=True):
        if widths.any():
            columns[f"{name}_calibration"] = widths[surveys.index]
    return columns


def read_membership(table: Table, columns: Sequence[str]) -> Surveys | None:
    """Return the surveys that the standard columns give. `columns` hold the variables' values."""
    if not table.find(SURVEY):
        return None
    labels = table.labels(SURVEY)
    table.refuse((labels == "").to_numpy(), SURVEY, "every row needs the name of its survey.")
    index, names = pd.factorize(labels)
    calibration = np.zeros((len(names), len(columns)))
    first_rows = np.unique(index, return_index=True)[1]
    for k, column in enumerate(columns):
        if stated := table.find(f"{column}_calibration"):
            widths = np.nan_to_num(table.numbers(stated))
            calibration[:, k] = widths[first_rows]
            bad = (widths != calibration[index, k]) | (widths < 0)
            table.refuse(bad, stated, "give one width, 0 or more, in all the rows of a survey.")
    return Surveys(tuple(names), index, calibration)
