"""Reading a LaTeX table: `tabular`, `longtable`, AASTeX's `deluxetable`, or bare rows.

astropy's reader needs one line of headings and one line for each row, which few papers have.
"""

import re
import statistics
from dataclasses import replace

from sfpymc._errors import InputError
from sfpymc.catalog.io.cells import plain_text
from sfpymc.catalog.io.lines import count_numbers
from sfpymc.catalog.io.source import Source
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.io.text import read_rows

_GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*\}"  # braces, up to four deep
_OPTION = r"(?:\[[^\]]*\])?"
_ENVIRONMENT = re.compile(
    r"\\begin\{((?:super|x)?tabular[*xy]?|longtable\*?|(?:split)?deluxetable\*?)\}"
    rf"{_OPTION}(?:\s*(?P<columns>{_GROUP})){{1,2}}(?P<body>.*?)\\end\{{\1\}}",
    re.DOTALL,
)
# Rules, captions and spacing, which are not part of any cell.
_DECORATION = re.compile(
    r"\\(?:hline|tableline|(?:top|mid|bottom)rule|addlinespace|(?:small|med|big)skip|centering"
    rf"|endhead|endfoot|endlastfoot)\b{_OPTION}"
    r"|\\(?:cline|cmidrule(?:\(\w*\))?|noalign|caption|label|rowcolor|vspace\*?)"
    rf"{_OPTION}\s*{_GROUP}|\\rule{_OPTION}{_GROUP}{_GROUP}"
)
_ROW_END = re.compile(r"\\\\\*?(?:\[[-\d.\s]+[a-z]{2}\])?|\\tabularnewline\b|\\(?:cr|nl)\b")
_CELL_END = re.compile(r"(?<!\\)&(?![^{}]*\})")  # but not within \cite{2013A&A...}
_SPAN = re.compile(rf"\s*\\multicolumn\s*\{{(\d+)\}}\s*{_GROUP}(.*)", re.DOTALL)
_SUBHEADING = re.compile(rf"\\(?:cutinhead|sidehead)\s*({_GROUP})")
_SECTION = "§ "  # marks a row that is the title of the rows below it


def read_latex(source: Source) -> Table:
    """Read the table that the user chose by its number, or the only one."""
    text = "\n".join(re.sub(r"(?<!\\)%.*", "", line) for line in source.lines())
    found = {str(k): match for k, match in enumerate(_ENVIRONMENT.finditer(text), 1)}
    if not found and (
        start := re.search(r"\\begin\{(\w*(?:tabular|longtable|deluxe)\S*?)\}", text)
    ):
        raise ValueError(f"there is no \\end{{{start[1]}}}")
    chosen = source.choose(found) if found else source.choose({"1": None})
    first, last = chosen.span("body") if chosen else (0, len(text))
    # Whatever is removed leaves its line ends, so that messages give the right line.
    body = _line_ends(text[:first]) + _only_rows(text[first:last])
    rows: list[list[str]] = []
    line = 0
    for row in _ROW_END.split(body):
        if row.strip():
            starts_on = line + row[: len(row) - len(row.lstrip())].count("\n")
            rows += [[]] * (starts_on - len(rows))
            rows.append(_cells(row))
        line += row.count("\n")
    _check_widths(source.name, rows)
    for k in reversed(_columns_of_errors(chosen["columns"] if chosen else "")):
        for cells in rows:
            if len(cells) > k:
                cells[k - 1 : k + 1] = [" ± ".join(filter(None, cells[k - 1 : k + 1]))]
    return _with_sections(read_rows(source, rows))


def _columns_of_errors(columns: str) -> list[int]:
    r"""Return the positions of the columns that follow a ±, as the last in `{l r@{$\pm$}l}`."""
    marked = re.sub(rf"@{_GROUP}", lambda match: "±" if r"\pm" in match[0] else "", columns[1:-1])
    letters = re.findall("±?[A-Za-z]", re.sub(rf"{_GROUP}|\[[^]]*]|\s", "", marked))
    if "*" in columns:  # Repeated columns are not counted.
        return []
    return [k for k, letter in enumerate(letters) if k and letter.startswith("±")]


def _check_widths(name: str, rows: list[list[str]]) -> None:
    """Refuse a row of numbers that has lost or gained an `&`, which shifts its cells."""
    widths = [len(row) for row in rows if len(row) > 1]
    width = statistics.mode(widths or [1])
    odd = (k for k, row in enumerate(rows, 1) if len(row) != width and count_numbers(row))
    if line := next(odd, None):
        raise InputError(
            f"{name}, line {line}: the table has {width} cells and this row "
            f"{len(rows[line - 1])}. Give every row an & between each two columns."
        )


def _line_ends(text: str) -> str:
    """Return nothing of a text but its line ends."""
    return "\n" * text.count("\n")


def _only_rows(body: str) -> str:
    """Remove from a table's body all that is not a row of headings or of data."""
    if data := re.search(r"\\startdata(.*?)(?:\\enddata|\Z)", body, re.DOTALL):
        above = body[: data.start()]
        if head := re.search(rf"\\tablehead\s*({_GROUP})", above):
            start, end = head.span(1)
            above = _line_ends(above[:start]) + head[1][1:-1] + r"\\" + _line_ends(above[end:])
        body = above + data[1]
    # A longtable repeats its header for later pages, and has its footers before its rows.
    repeated = r"\\endfirsthead.*\\end(?:head|foot|lastfoot)\b"
    body = re.sub(repeated, lambda match: _line_ends(match[0]), body, flags=re.DOTALL)
    body = _SUBHEADING.sub(r"\\multicolumn{2}{l}\1\\\\", body)
    return _DECORATION.sub(lambda match: _line_ends(match[0]), body)


def _cells(row: str) -> list[str]:
    """Return the plain text of each cell in a row."""
    written = _CELL_END.split(row)
    cells = []
    for cell in written:
        span = _SPAN.match(cell)
        text = plain_text(span[2] if span else re.sub(rf"\\multirow{_GROUP}{_GROUP}", "", cell))
        if span and len(written) == 1 and text:
            return [_SECTION + text]
        # In a paper, square brackets around a unit do not mean a logarithm, as they do at CDS.
        cells.append(re.sub(r"^\[(.*)\]$", r"(\1)", text))
        cells += [""] * (int(span[1]) - 1 if span else 0)
    return cells


def _with_sections(table: Table) -> Table:
    """Turn titles within the table into a column `section`. One may say "Upper limits"."""
    first = table.frame.iloc[:, 0].astype("str")
    is_title = first.str.startswith(_SECTION)
    if not is_title.any():
        return table
    sections = first.where(is_title).str.removeprefix(_SECTION).ffill()[~is_title]
    frame = table.frame[~is_title]
    if sections.notna().any():
        frame.insert(frame.shape[1], "section", sections, allow_duplicates=True)
    return replace(table, frame=frame)
