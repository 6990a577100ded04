"""Telling the names of columns from their units, in the header of a text table."""

import re

_UNIT = re.compile(
    r"(?i:.*(?:m_?\{?(?:sun|sol|\\odot)|solmass|☉|⊙|/yr).*)"
    r"|%|dex|deg|mag|[kM]?pc|km/s|arcsec|[MG]?yr|m?Jy"
)
# The brackets of log(M/Msun) belong to the name.
_HEADING = re.compile(r"(.+?(?=\s)|(?!(?i:log|lg|log10)\W)\w+)\s*[\[(](.+)[\])]")


def name_and_unit(heading: str) -> tuple[str, str]:
    """Split a heading such as `MHI [1e9 Msun]`. The unit is "" if there is none."""
    match = _HEADING.fullmatch(heading)
    if match and _UNIT.fullmatch(match[2]):
        return match[1], match[2]
    return heading, ""


def holds_units(row: list[str]) -> bool:
    """Return whether most of the filled cells of a row are units."""
    if any(name_and_unit(cell)[1] for cell in row):
        return False
    units = [
        cell for cell in row if re.fullmatch(r"[\[(].*[\])]|-+", cell) or _UNIT.fullmatch(cell)
    ]
    return 2 * len(units) > sum(map(bool, row))
