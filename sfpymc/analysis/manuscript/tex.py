"""A user's text and units as LaTeX that needs no package, and that prints as it was typed."""

import re
import unicodedata

from sfpymc.catalog.units import as_unit

_AS_TEXT = {each: f"\\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "–": "--",
    "—": "---",
    "’": "'",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
}
_GREEK = {
    "αβγδεζηθικλμνξ": "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi",
    "πρστυφχψω": "pi rho sigma tau upsilon phi chi psi omega",
    "ΓΔΘΛΞΠΣΥΦΨΩ": "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
}
_SIGNS = {"×·±≤≥≈∼∞µ": "times cdot pm leq geq approx sim infty mu"}
_AS_MATH = {
    character: f"\\{name}"
    for characters, names in (_GREEK | _SIGNS).items()
    for character, name in zip(characters, names.split(), strict=True)
}
_AS_MATH |= dict.fromkeys("☉⊙", r"_\odot") | dict.fromkeys("★⋆", r"_\star")
_AS_MATH |= {"−": "-", "°": r"^\circ"}
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"
_LOWERED = "₀₁₂₃₄₅₆₇₈₉"
_PIECE = f"(?s)[{_RAISED}]+|[{_LOWERED}]+|-+|."
_LEVELLED = str.maketrans(_RAISED + _LOWERED, "0123456789+-0123456789")
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def text(typed: str) -> str:
    """Return LaTeX that prints some text. A character that plain LaTeX lacks prints as U+4E2D."""
    pieces = re.findall(_PIECE, unicodedata.normalize("NFC", typed))
    return "".join(map(_piece, pieces))


def _piece(piece: str) -> str:
    """Return the LaTeX for one character, or for a run of hyphens or of raised or lowered ones."""
    if piece[0] in _RAISED + _LOWERED:
        return f"${'^' if piece[0] in _RAISED else '_'}{{{piece.translate(_LEVELLED)}}}$"
    if piece[0] == "-":
        return "{}".join(piece)  # LaTeX would make a dash of two in a row
    return _character(piece)


def _character(character: str) -> str:
    """Return the LaTeX for one character of text."""
    if character in _AS_TEXT:
        return _AS_TEXT[character]
    if character in _AS_MATH:
        return f"${_AS_MATH[character]}$"
    if character.isspace():
        return " "
    if character.isascii() and character.isprintable():
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"U+{ord(character):04X}"


def subscript(typed: str) -> str:
    """Return some text for use in a formula's subscript."""
    if typed.isascii() and typed.isalnum():
        return rf"\mathrm{{{typed}}}"
    return rf"\mbox{{\scriptsize {text(typed)}}}"


def unit(typed: str) -> str:
    """Return a unit as a formula if astropy knows it, or else as text."""
    if not typed:
        return ""
    try:
        return as_unit(typed).to_string("latex_inline")
    except ValueError:
        return text(typed)
