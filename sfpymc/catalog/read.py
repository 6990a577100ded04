"""`read_catalog`: one survey, or the several that a column mapping lists."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

from sfpymc._errors import InputError
from sfpymc.catalog.catalog import Catalog
from sfpymc.catalog.combine import combine_catalogs
from sfpymc.catalog.cuts import Cuts, parse_cuts
from sfpymc.catalog.mapping import AnyMapping, ColumnMapping, load_mapping
from sfpymc.catalog.membership import SURVEY_COLUMN
from sfpymc.catalog.read_survey import Request, SurveyTable, read_survey


def read_catalog(
    source: Any,
    *,
    mass_range: tuple[float, float] | None = None,
    select: Cuts | None = None,
    columns: AnyMapping = None,
    variables: Sequence[str] | None = None,
    keep: Iterable[str] = (),
    allow_absent: bool = False,
    errors: Literal["auto", "as-quoted"] = "auto",
    complete: bool = False,
) -> Catalog:
    """Read and check a table of galaxies.

    A table needs no mapping when it has `lgMstar` and, for each variable X, the columns `X` and
    `e_X`, with `X_censored` and `X_limit` where there are upper limits. A mapping's `[x]`
    puts any other column in the place of the stellar mass.

    Parameters
    ----------
    source : str, Path, pandas.DataFrame or astropy.table.Table
        A path, a URL or a table in memory; see `read_table`.
    mass_range : tuple of two floats, optional
        The range of lg(M*/Msun), or of another x, to keep, ends included.
    select : dict, str or sequence of str, optional
        The rows to keep: values, as in ``{"in_C18": True}``, or cuts, as in
        ``["conf_prob<0.1", "env!=cluster"]``. A cut on a variable's own values becomes a part of
        the catalogue's `selection`.
    columns : dict, str or Path, optional
        A column mapping, or the path of a TOML file with one; see the manual's page on tables.
        It can also give the selection, weights and further surveys.
    variables : sequence of str, optional
        Which variables to read, and their order. By default all that are found, in table order.
    keep : sequence of str, optional
        Further columns, such as groups and covariates, for `Catalog.columns`.
    allow_absent : bool, default False
        Let a variable have no column or no measurement, as when it is to be predicted.
    errors : {"auto", "as-quoted"}, default "auto"
        With "auto", the part of an error that is proportional to the value is recognised, or read
        from the mapping, and applies to the true value. "as-quoted" takes every error as it
        stands, as Feldmann (2020) did.
    complete : bool, default False
        State that no galaxy was left out for having little gas, even if the table looks like it.

    Returns
    -------
    Catalog
        The galaxies that pass the cuts. Print it to see the counts of detections and limits.

    Raises
    ------
    InputError
        For anything that cannot be fitted, with the file, row and column; if a column that
        is not read seems to give upper limits; and if the table seems to list only the galaxies
        whose gas was detected, but no selection is given.

    Examples
    --------
    >>> import sfpymc as sf
    >>> table = {"lgMstar": [9.4, 10.2, 10.9], "SFR": ["0.3", "2.1", "<0.1"], "e_SFR": 0.05}
    >>> sf.read_catalog(table, select="lgMstar>10").counts().loc["SFR"].to_dict()
    {'detections': 1, 'upper limits': 1, 'lower limits': 0, 'missing': 0}
    """
    if errors not in ("auto", "as-quoted"):
        raise InputError(f'errors must be "auto" or "as-quoted", not {errors!r}.')
    mapping = load_mapping(columns, source)
    request = Request(
        [] if mass_range is None else [mass_range],
        parse_cuts(select),
        [variables] if isinstance(variables, str) else variables,
        [keep] if isinstance(keep, str) else list(keep),
        allow_absent=allow_absent,
        as_quoted=errors == "as-quoted",
        complete=complete,
    ).with_settings(mapping)
    if mapping.surveys:
        return _read_several(source, mapping, request)
    return read_survey(SurveyTable.open(source, mapping), request)


def _read_several(source: Any, mapping: ColumnMapping, request: Request) -> Catalog:
    """Read each of a mapping's surveys, with the variables and columns it has, and combine them."""
    sections = mapping.surveys
    if len(sections) < 2 or all(each.table is not None for each in sections.values()):
        raise InputError(
            "A column mapping with [surveys] needs two or more. Leave out table = ... for the "
            "survey whose table you give to the command."
        )
    surveys = {}
    for name, section in sections.items():
        table = source if section.table is None else section.table
        with _naming(name):
            own = load_mapping(section.columns, table)
            if own.surveys:
                raise InputError("its own mapping cannot list further surveys.")
            surveys[name] = SurveyTable.open(table, own)
    wanted = request.variables or mapping.variables
    further = [column for column in request.keep if column != SURVEY_COLUMN]
    absent = [c for c in further if not any(each.whole.find(c) for each in surveys.values())]
    nowhere = [v for v in wanted or () if not any(each.has(v) for each in surveys.values())]
    if not request.allow_absent:
        absent += nowhere
    if absent:
        raise InputError(f"None of the surveys {', '.join(surveys)} has {absent[0]!r}.")
    match = {name: each.match for name, each in sections.items() if each.match}
    catalogs = {}
    for name, survey in surveys.items():
        keep = [column for column in further if survey.whole.find(column)]
        if match.get(name, "ID") != "ID":
            keep.append(match[name])
        variables = wanted
        if wanted:
            variables = [each for each in wanted if survey.has(each) or each in nowhere]
        with _naming(name):
            if variables == []:
                raise InputError(f"it has none of the variables {', '.join(wanted or ())}.")
            part = replace(request, variables=variables, keep=keep).with_settings(survey.mapping)
            catalogs[name] = read_survey(survey, part)
    calibrate = {}
    for name, section in sections.items():
        widths = section.calibrate
        if isinstance(widths, dict) and wanted:  # less the variables that are not to be read
            widths = {k: x for k, x in widths.items() if k in wanted or not surveys[name].has(k)}
        if widths:
            calibrate[name] = widths
    combined = combine_catalogs(catalogs, calibrate=calibrate, match=match or None)
    return combined.with_variables(wanted) if wanted else combined


@contextmanager
def _naming(survey: str) -> Iterator[None]:
    """Put a survey's name before the message of any error in reading it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Survey {survey}: {error}") from error
