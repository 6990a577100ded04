"""What the names of columns, and the words in their cells, say about them.

Names are the last resort: units and the data themselves are believed first.
"""

import re
from collections.abc import Iterable
from typing import Any

from sfpymc.catalog.io.table import fold

_LOGARITHM = re.compile(r"(?i)(^|[_ ])(log|lg)|[_ ]dex$")
_ERROR_WORD = re.compile(r"(?i)error|err|unc(?:ertainty)?|sigma|sig|std|^[ed]|[_ ]e$")

# These are matched against a name in small letters and digits, less the variable's name.
_DETECTED = "det(?:ect(?:ed|ion)?)?"
_LIMIT = (
    r"(?:upper|upp?|u)?lim(?:it)?s?|upper|ul|nd|(?:left)?cens(?:or(?:ed|ing)?)?"
    rf"|(?:non?|not|un){_DETECTED}s?"
)
_SIGMA = r"(?:[1-5]s(?:ig(?:ma)?)?)"
_BEFORE = "(?:is|has|flag|y)?"
_AFTER = "(?:flag|y)?"
MEANS_LIMIT = re.compile(rf"{_BEFORE}{_SIGMA}?(?:{_LIMIT}){_SIGMA}?{_AFTER}")
MEANS_THRESHOLD = re.compile(
    rf"{_SIGMA}|thr(?:esh(?:old)?)?|sens(?:itivity)?|{MEANS_LIMIT.pattern}"
)
MEANS_DETECTED = re.compile(  # δ and "event" are the words of survival analysis.
    rf"{_BEFORE}(?:{_DETECTED}|delta|event|uncensored|obs(?:erved)?|measured|seen){_AFTER}"
)
MEANS_FLAG = re.compile("flags?|flg|notes?|status|ind(?:icator)?|[fln]")
MEANS_METHOD_OR_QUALITY = re.compile(
    "^[qr]$|^in(?!d)|qual|grade|good|bad|ok$|reliab|conf|est$|agn|src|source|method|ref|case|survey|tel"
    "|tracer|band|class|group|bin|sample|line|trans|alpha|corr|resol|run|beam|aper|instr"
)
# A kind of galaxy, or any other property that is named, as in FLAG_IRAS and has_ring.
MEANS_GROUP = re.compile(
    "cen|sat|env|field|clus|void|isol|pair|merg|inter|member|halo|morph|type|early|late|[el]tg"
    "|dis[ck]|spiral|ellip|irr|bar|bulge|dwarf|giant|mass|quen|quies|passive|active|sf|ms|form"
    "|burst|lirg|poor|rich|defic|gas|red|blue|green|colou?r|bpt|seyf|liner|qso|radio|pop|high|low"
    "|faint|bright|young|old|near|far|local|^z|^q|flag|^is|^has"
)

_SAYS_LIMIT = re.compile(rf"<=?|≤|{MEANS_LIMIT.pattern}")
_SAYS_LOWER_LIMIT = re.compile(">=?|≥|lowerlim.*")
LIMIT_IN_PROSE = r"(?i)upper[ _-]?lim|non[ _-]?det|not detected|undetected|no detection"
_STEMS = {"SFR": ["sfr"], "MHI": ["mhi", "hi"], "MH2": ["mh2", "h2", "co"]}
# The fluxes and luminosities from which gas masses are derived, such as S_HI and L'CO.
_TRACERS = {
    "MHI": re.compile(r"(?i)(?<![a-z])(?:log|lg)?[SF]_?(?:HI|21)(?![a-z])"),
    "MH2": re.compile(r"(?i)(?<![a-z])(?:log|lg)?[SFILW]['′p]?_?CO(?![a-z])"),
}


def says_logarithm(column: str) -> bool:
    """Return whether a column is called like logSFR or SFR_lg."""
    return _LOGARITHM.search(column) is not None


def is_error_of(error: str, column: str) -> bool:
    """Return whether one name is another with a word for "error", as dMH2 and MH2_err are."""
    words = _ERROR_WORD.finditer(error) if error != column else ()
    return any(fold(error[: w.start()] + error[w.end() :]) == fold(column) for w in words)


def plain(column: str) -> str:
    """Return a column's name in small letters and digits, without a joined file's name."""
    return re.sub(r"[\W_]", "", column.rpartition(":")[2].casefold())


def codes_for_limits(codes: Iterable[Any]) -> tuple[list[str], list[str]]:
    """Return the cells, such as `<` or `UL`, that say "upper limit", and those that say "lower"."""
    words = {code: fold(code).replace(".", "") for code in codes if isinstance(code, str)}
    used = set(words.values())
    if used == {"upper", "lower"}:  # two halves of something, with no word for a detection
        return [], []
    upper = [
        code
        for code, word in words.items()
        if _SAYS_LIMIT.fullmatch(word) or re.search(LIMIT_IN_PROSE, code)
    ]
    lower = [code for code, word in words.items() if _SAYS_LOWER_LIMIT.fullmatch(word)]
    if used - {""} in ({"u", "d"}, {"u", "d", "l"}):
        upper = [code for code, word in words.items() if word == "u"]
    elif used - {""} == {"l", "d"}:
        return [code for code, word in words.items() if word == "l"], []
    if upper:
        lower += [code for code, word in words.items() if word in ("l", "ll", "lower")]
    return upper, lower


class VariableNames:
    """Tells which of a table's `columns` are named after the variable `name`, held in `column`."""

    def __init__(self, name: str, column: str, columns: Iterable[str]) -> None:
        own = plain(column)
        stems = {own, re.sub("^(log10|log|lg)", "", own), plain(name), *_STEMS.get(name, ())}
        self._stems = sorted(stems - {""}, key=lambda stem: (-len(stem), stem))
        self._tracer = _TRACERS.get(name)
        self._all_names = set(map(plain, columns))

    def rest(self, column: str) -> str | None:
        """Return a column's name without the variable's, or None if it is not named after it."""
        return _without_stem(column, self._stems)

    def word(self, column: str) -> str:
        """Return what a column's name says, other than the variable's name."""
        rest = self.rest(column)
        return plain(column) if rest is None else rest

    def is_tracer(self, column: str) -> bool:
        """Return whether a column is about the line flux that the variable is derived from."""
        return bool(self._tracer and self._tracer.search(column))

    def is_about_another(self, column: str) -> bool:
        """Return whether a flag is named after another column or variable, as `l_z` is."""
        if self.is_tracer(column):
            return False
        bare = re.sub(f"^(?:flag|[fln])|(?:flag|{_LIMIT})$", "", plain(column), count=1)
        if bare != plain(column) and bare not in self._stems and bare in self._all_names:
            return True
        others = [stem for stems in _STEMS.values() for stem in stems]
        return self.rest(column) is None and _without_stem(column, others) is not None


def _without_stem(column: str, stems: list[str]) -> str | None:
    """Return a column's name without the first stem that is in it, or None if none is."""
    name = plain(column)
    for stem in stems:
        if stem not in name:
            continue
        rest = name.replace(stem, "", 1)
        # A short stem must stand out: HI is in HIsrc and hi_flag, but not in chi2.
        word = rf"(?i:(?<![a-z]){stem}(?![a-z]))|(?<![A-Z]){stem.upper()}(?![A-Z])"
        is_clear = len(stem) > 2 or re.search(word, column.rpartition(":")[2])
        if is_clear or MEANS_LIMIT.fullmatch(rest) or rest == "flag":
            return re.sub("^(log10|log|lg)|(log10|log|lg)$", "", rest)
    return None
