"""Telling the names of columns from their units, in the header of a text table."""

import re

from sfpymc.catalog.io.cells import plain_text
from sfpymc.catalog.io.table import EMPTY

_SOLAR = re.compile(r"(?i)m_?\{?(?:sun|sol|\\odot)|solmass|☉|⊙|/yr")
# Names that have their unit in them, such as MHI_Msun and log10(Mstar/Msun).
_NAME_WITH_UNIT = re.compile(
    r"(?i)(?!log_|lg_|log10_|dex_)[a-z]\w*_m_?(?:sun|sol)\w*"
    r"|(?:l(?:og|g)(?:10)?\s*\(?)?(?!m_?su|m_?so)(?:s?sfr|m[\w*]+)\s*/\s*\(?m_?(?:sun|sol).*"
)
_UNIT_WORD = re.compile(
    r"[kMG]?pc|[kcnuµμ]m|[kMG]?yr|[kmuµμM]?Jy|[kMG]?Hz|k?eV|mK|mag|dex|deg|arcsec|arcmin|mas|erg"
    r"|sr|beam|percent|L_?sun|L_?sol|solLum"
)
_PART_OF_UNIT = re.compile(r"[KWmshdgex]|log|lg|per")  # Alone, each of these could be a name.
# The brackets of log(M/Msun) belong to the name.
_HEADING = re.compile(r"(.+?(?=\s)|(?!(?i:log|lg|log10)\W)\w+)\s*[\[(](.+)[\])]")
_BRACKETED = re.compile(r"[\[(].*[\])]")
# A heading between blanks: it may be quoted, have blanks within brackets, and have a unit after it.
_GROUP = r"\((?:[^()]|\([^()]*\))*\)|\[(?:[^\[\]]|\[[^\[\]]*\])*\]"
WORD_WITH_BRACKETS = re.compile(rf'"[^"]*"|(?:{_GROUP}|\S)+')
WORD_WITH_UNIT = re.compile(rf"(?:{WORD_WITH_BRACKETS.pattern})(?:\s+(?:{_GROUP})(?!\S))?")


def is_unit(text: str) -> bool:
    """Return whether a text is a unit that catalogues of galaxies use."""
    if text == "%" or (_SOLAR.search(text) and not _NAME_WITH_UNIT.fullmatch(text)):
        return True
    words = re.findall(r"[^\W\d]+", text)
    known = [word for word in words if _UNIT_WORD.fullmatch(word)]
    parts = [word for word in words if _PART_OF_UNIT.fullmatch(word)]
    return bool(known) and len(known) + len(parts) == len(words)


def name_and_unit(heading: str) -> tuple[str, str]:
    """Split a heading such as `MHI [1e9 Msun]`. The unit is "" if there is none."""
    heading = without_markup(heading)
    match = _HEADING.fullmatch(heading)
    if match and is_unit(match[2]):
        return match[1], match[2]
    return heading, ""


def without_markup(text: str) -> str:
    """Return a heading or a unit as plain text, if it is written in LaTeX."""
    text = plain_text(text) if re.search(r"\$.*\$", text) else text
    return re.sub(r"(?<=\d) ?× ?10\^", "e", text)


def holds_units(row: list[str]) -> bool:
    """Return whether most of the filled cells of a row are units, or all are dashes for "none"."""
    if any(row) and not "".join(row).strip("-"):
        return True
    if any(name_and_unit(cell)[1] and not _BRACKETED.fullmatch(cell) for cell in row):
        return False
    units = [cell for cell in row if _BRACKETED.fullmatch(cell) or is_unit(without_markup(cell))]
    return 2 * len(units) > sum(cell not in EMPTY for cell in row)
