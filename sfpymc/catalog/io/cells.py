"""Cells as journals print them, such as `1.2 +or- 0.3`, `$8.3^{+0.1}_{-0.2}$` and `<0.5^a`."""

import re
from dataclasses import dataclass, replace

import pandas as pd

from sfpymc.catalog.io.table import EMPTY, Table, fold, to_numbers

# Markup and its plain text. The replacements are made in this order.
_MARKUP = {
    r"\\(?:tablenotemark|tablefootmark|tnote|textsuperscript)\s*\{([^{}]*)\}": r"^\1",
    r"\\footnotemark\[(\w+)\]": r"^note\1",
    r"\\footnote\{(?:[^{}]|\{[^{}]*\})*\}": "^note",
    r"\\[hv]?(?:phantom|space|skip)\*?\{[^{}]*\}|\\ph[nsd]\b|\\(?:left|right)\b": "",
    r"\\(?:nodata|[lc]?dots|textellipsis|textemdash|textendash)\b": "...",
    r"\\pm(?![a-zA-Z])|\+/-|\+or-|\+-|\+/−": "±",
    r"\\(?:times|cdot)(?![a-zA-Z])": "×",
    r"\\(?:leq?|leqslant|lesssim|la|lt|textless)(?![a-zA-Z])|<or=|<~": "<",
    r"\\(?:geq?|geqslant|gtrsim|ga|gt|textgreater)(?![a-zA-Z])|>or=|>~": ">",
    r"\\(?:sim|simeq|approx)(?![a-zA-Z])": "≈",
    r"\\(?:ast|star)(?![a-zA-Z])": "*",
    r"\\dag(?:ger)?(?![a-zA-Z])": "†",
    r"\\ddag(?:ger)?(?![a-zA-Z])": "‡",
    r"\\(?:rm|bf|it|math[a-z]+|text(?:rm|bf|it|sc|tt)?|mbox|emph|ensuremath|colhead)\b\s*": "",
    r"\\(?:tiny|scriptsize|footnotesize|small|scriptstyle)\b\s*": "",
    r"\\[,;: ]|\\q?quad\b|(?<=\S)~|[\u00a0\u2009\u202f]": " ",
    r"[${}]|\\!": "",
    r"M\s*_?\s*\\(?:odot|sun)\b|\\[Mm]sun\b": "Msun",
    r"\\(?=[%&_#]|l(?:og|g|n)(?![a-zA-Z]))": "",
    "−": "-",
    r"\s+": " ",
}

_DIGITS = r"(?:\d+(?:[.,]\d*)?|\.\d+)"
_POWER = r"(?:[eE][-+]?\d+|\s*[x×]\s*10\^[-+]?\d+)"
_SIZE = rf"{_DIGITS}{_POWER}?"
_ERRORS = (
    rf"\s*±\s*(?P<both>{_SIZE})",
    rf"(?:\s*\^\s*|\s+)\+\s*(?P<up>{_SIZE})\s*[_/]?\s*-\s*(?P<down>{_SIZE})",
    rf"\+(?P<up_2>{_SIZE})/-(?P<down_2>{_SIZE})",
    rf"(?:\s*_\s*|\s+)-\s*(?P<down_3>{_SIZE})\s*[\^/]?\s*\+\s*(?P<up_3>{_SIZE})",
)
_NOTE = r"(?:\^\s*(?:note\d*|\(?[a-zA-Z](?:,\s*[a-zA-Z])*\)?|[*†‡]+)|[*†‡:?])"
_CELL = (
    rf"(?P<limit>[<≤≲>≥≳]=?)?\s*(?P<about>[~≈∼])?\s*(?P<open>\()?\s*"
    rf"(?P<value>[-+]?\s?{_SIZE})(?P<early_note>\s*{_NOTE})?(?:{'|'.join(_ERRORS)})?"
    rf"(?(open)\s*\)(?P<power>{_POWER})?)(?P<note>(?:\s*{_NOTE})*)"
)
# Only a column in which some cell has one of these is looked at further.
_SIGN_OF_COMPOUND = re.compile(r"[$\\±^×*†‡~≈∼]|\+(?:/|or)?[-−]|\d[ /]\+ ?[\d.]|\d/-|\d[:?] *$|or=")
_LONGEST = 200  # characters. A longer cell is prose.
_SAMPLE = 200  # cells that decide whether a column holds numbers


@dataclass(frozen=True)
class Cell:
    """The parts of a cell, as text. The value keeps a `<` or `>`; the errors have no sign."""

    value: str
    down: str = ""
    up: str = ""
    note: str = ""


def plain_text(text: str) -> str:
    """Remove LaTeX markup from a cell or a heading, keeping `^` and `_`."""
    for pattern, plain in _MARKUP.items():
        text = re.sub(pattern, plain, text)
    return text.strip()


def parse_cell(text: str) -> Cell | None:
    """Split a cell into its parts, or return None if it is not a number with errors or marks."""
    if len(text) > _LONGEST:
        return None
    text = plain_text(text)
    if (bare := re.sub(rf"(?:\s*{_NOTE})+$", "", text)).lower() in EMPTY:
        return Cell("", note=text.removeprefix(bare).replace("^", "").strip())
    if not (match := re.fullmatch(_CELL, text)):
        return None
    down = match["both"] or match["down"] or match["down_2"] or match["down_3"] or ""
    up = match["both"] or match["up"] or match["up_2"] or match["up_3"] or ""
    if match["open"] and not (down and match["power"]):
        return None  # Authors use brackets for limits, for doubtful values and for much else.
    value, down, up = map(_with_exponent, (match["value"], down, up))
    power = _with_exponent(match["power"] or "")
    errors = [error.partition("e") for error in (down, up)]
    exponents = {exponent for _, _, exponent in errors if exponent}
    if exponents and "e" not in value and not power:
        # In 1.2 ± 0.3 × 10^9 the power belongs to all. In 0.002 ± 3e-4 it does not.
        exponent = int(max(exponents))
        if len(exponents) == 1 and exponent >= 3 and abs(float(value.replace(",", "."))) < 1000:
            down, up = (digits for digits, _, _ in errors)
            power = f"e{exponent}"
        elif "10^" in text:
            return None
    marks = (match["about"], match["early_note"], match["note"])
    note = "".join(filter(None, marks)).replace("^", " ").strip()
    if not down:
        return Cell((match["limit"] or "") + value + power, note=note)
    return Cell((match["limit"] or "") + value + power, down + power, up + power, note)


def is_compound(text: str) -> bool:
    """Return whether a cell is a number that has errors, marks or markup."""
    cell = parse_cell(text) if _SIGN_OF_COMPOUND.search(text) else None
    return cell is not None and cell.value != ""


def _with_exponent(number: str) -> str:
    """Write `1.2 × 10^9` as `1.2e9`."""
    return re.sub(r"[x×]10\^", "e", number.replace(" ", "").lower())


def split_compound_cells(table: Table) -> Table:
    """Give the errors and footnote marks in a column X columns of their own, named as CDS does.

    They are e_X for the error, or e_X and E_X for the lower and the upper one, and n_X for marks.
    A cell that is not understood stays as it is, so that reading it as a number is refused.
    """
    frame = table.frame
    units = dict(table.units)
    taken = {fold(name) for name in frame.columns}
    texts = [k for k, kind in enumerate(frame.dtypes) if isinstance(kind, pd.StringDtype)]
    for position in reversed(texts):
        name = table.frame.columns[position]
        parts = _parts(name, table.frame.iloc[:, position])
        if not parts or taken & {fold(label) for label in parts if label != name}:
            continue
        columns = {}
        for label, cells in parts.items():
            text = pd.Series(cells, frame.index, dtype="str")
            numbers, is_text = to_numbers(text, table.decimal, words=False)
            keep_text = is_text.any() or text.str.fullmatch(r"0\d+|\d{16,}").any()  # as IDs are
            columns[label] = text if keep_text or label == f"n_{name}" else numbers
            if units.get(name) and label != f"n_{name}":
                units[label] = units[name]
        new = pd.DataFrame(columns, frame.index)
        frame = pd.concat([frame.iloc[:, :position], new, frame.iloc[:, position + 1 :]], axis=1)
    return replace(table, frame=frame, units=units)


def _parts(name: str, column: pd.Series) -> dict[str, list[str]]:
    """Return the columns that a column of text splits into, or none if it is not one of numbers."""
    first = [text for text in column.array[:10] if isinstance(text, str)]
    if len(first) == 10 and all(text[:1].isalpha() and text.lower() not in EMPTY for text in first):
        return {}  # Names are the usual text, and this spares a search through all of them.
    if not column.str.contains(_SIGN_OF_COMPOUND.pattern).any():
        return {}
    column = column.fillna("").str.strip()
    sample = [parse_cell(text) for text in column[column != ""].head(_SAMPLE)]
    if 2 * sample.count(None) > len(sample):
        return {}
    parsed = {text: parse_cell(text) or Cell(text) for text in column.unique().tolist()}
    cells = [parsed[text] for text in column.tolist()]
    if not any(cell.value for cell in parsed.values()):
        return {}  # a column of marks alone
    parts = {name: [cell.value for cell in cells]}
    if any(cell.down for cell in parsed.values()):
        parts[f"e_{name}"] = [cell.down for cell in cells]
    if any(cell.down != cell.up for cell in parsed.values()):
        parts[f"E_{name}"] = [cell.up for cell in cells]
    if any(cell.note for cell in parsed.values()):
        parts[f"n_{name}"] = [cell.note for cell in cells]
    return parts
