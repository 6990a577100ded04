"""Published relations, each with its source, its statistic, its IMF and the range where it holds.

A new one is a subclass of `PublishedRelation` and an entry in `PUBLISHED`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sfpymc._errors import InputError
from sfpymc._types import Floats

type Names = str | PublishedRelation | Sequence[str | PublishedRelation]

NEARBY = 0.1  # the highest redshift that counts as z ≈ 0
NOT_STATED = "not stated"
_HUBBLE_TIME = 977.792 / 70  # Gyr
_MATTER = 0.3
_SALPETER_TO_CHABRIER = np.log10(1.73)


class Article(NamedTuple):
    """A paper's bibliographic record. Authors are written as BibTeX wants them."""

    authors: str
    year: int
    title: str
    journal: str
    volume: int
    page: str
    doi: str = ""

    def bibtex(self, key: str) -> str:
        """Return the BibTeX entry that has this key."""
        fields = {
            "author": self.authors,
            "title": f"{{{self.title}}}",
            "journal": self.journal.replace("&", r"\&"),
            "year": self.year,
            "volume": self.volume,
            "pages": self.page,
            "doi": self.doi,
        }
        lines = [f"  {field} = {{{value}}}," for field, value in fields.items() if value]
        return "\n".join([f"@article{{{key},", *lines, "}"])


class PublishedRelation(ABC):
    """A relation from the literature. Calling it gives its values, and NaN outside its range.

    `published_relation` returns one by name, and `overlay` puts it beside a fit. To add your own,
    define `name`, `label` and `formula` in a subclass, and pass an instance in place of a name.

    Attributes
    ----------
    name : str
        Its name in `PUBLISHED`, and its BibTeX key.
    label : str
        The citation in a legend, such as "Speagle et al. (2014)".
    article : tuple or None
        The `authors`, `year`, `title`, `journal`, `volume` and `page`, if they are known.
    quantity : {"sfr", "atomic", "molecular", "depletion"}
        What it gives: the lg of an SFR in Msun/yr, of a gas mass in Msun, or of the molecular
        depletion time in Gyr.
    statistic : str
        What the authors measured.
    matches : {"peak", "median", "mean", "mean_lg"}
        The statistic of a fit to compare it with.
    main_only : bool
        Whether it describes star-forming galaxies alone.
    imf : str
        The stellar initial mass function.
    mass_range : tuple of float or None
        The range of lg(M*/Msun) in which it holds; None if that is not stated.
    redshift_range : tuple of float
        The range of redshift in which it holds.
    masses : tuple of float
        For a table of points, their lg(M*/Msun). It is empty for a curve.
    remark : str
        What else a reader must know.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> speagle = analysis.published_relation("speagle2014")
    >>> speagle([9.0, 10.0], redshift=1).round(3)
    array([  nan, 1.027])
    """

    name: ClassVar[str]
    label: ClassVar[str]
    article: ClassVar[Article | None] = None
    quantity: ClassVar[Literal["sfr", "atomic", "molecular", "depletion"]] = "sfr"
    statistic: ClassVar[str] = NOT_STATED
    matches: ClassVar[Literal["peak", "median", "mean", "mean_lg"]] = "peak"
    main_only: ClassVar[bool] = True
    imf: ClassVar[str] = NOT_STATED
    mass_range: ClassVar[tuple[float, float] | None] = None
    redshift_range: ClassVar[tuple[float, float]] = (0.0, NEARBY)
    masses: ClassVar[tuple[float, ...]] = ()
    remark: ClassVar[str] = ""

    @abstractmethod
    def formula(self, lg_mass: Floats, redshift: Floats) -> Floats:
        """Return the relation's values, with no regard to its range.

        Parameters
        ----------
        lg_mass, redshift : ndarray
            The lg(M*/Msun) and the redshifts, in one shape.

        Returns
        -------
        ndarray
            The lg of the `quantity`.
        """

    def __call__(self, lg_mass: ArrayLike, redshift: ArrayLike | None = None) -> Floats:
        """Return the lg of the `quantity`, with NaN outside the range. By default z ≈ 0."""
        z = self.checked_redshift(None) if redshift is None else redshift
        lg_mass, z = np.broadcast_arrays(np.asarray(lg_mass, float), np.asarray(z, float))
        inside = _within(z, self.redshift_range) & _within(lg_mass, self.mass_range)
        return np.where(inside, self.formula(lg_mass, z.clip(*self.redshift_range)), np.nan)

    def checked_redshift(self, redshift: float | None) -> float:
        """Return the redshift at which to draw the relation.

        Parameters
        ----------
        redshift : float or None
            The galaxies' redshift. None stands for nearby galaxies.

        Returns
        -------
        float
            That redshift or, for nearby galaxies, the lowest one of the range.

        Raises
        ------
        InputError
            If the relation does not hold there.
        """
        low, high = self.redshift_range
        if redshift is None and low <= NEARBY:
            return low
        if redshift is None or not low <= redshift <= high:
            given = "for nearby galaxies" if redshift is None else f"at z = {redshift:g}"
            raise InputError(
                f"{self.label} holds from z = {low:g} to {high:g}, and not {given}. "
                "Give the galaxies' redshift, or choose another relation."
            )
        return float(redshift)

    def masses_within(self, low: float, high: float) -> Floats:
        """Return the masses at which to draw the relation beside some data.

        Parameters
        ----------
        low, high : float
            The data's range of lg(M*/Msun).

        Returns
        -------
        ndarray of shape (mass,)
            The relation's own points, or else an even grid, where both ranges overlap. It is empty
            if they do not.
        """
        if self.masses:
            return np.array([x for x in self.masses if low <= x <= high])
        own_low, own_high = self.mass_range or (low, high)
        low = max(low, own_low)
        high = min(high, own_high)
        return np.linspace(low, high, 30 if low <= high else 0)

    @property
    def citation(self) -> str:
        """The reference in one line, such as "Speagle et al. (2014), ApJS 214, 15"."""
        if self.article is None:
            return self.label
        return f"{self.label}, {self.article.journal} {self.article.volume}, {self.article.page}"

    @property
    def bibtex(self) -> str:
        """The BibTeX entry, whose key is `name`. It is empty if the article is not known."""
        return self.article.bibtex(self.name) if self.article else ""

    def __str__(self) -> str:
        masses = "{:g} to {:g}".format(*self.mass_range) if self.mass_range else NOT_STATED
        redshifts = "{:g} to {:g}".format(*self.redshift_range)
        facts = f"Statistic: {self.statistic}. IMF: {self.imf}. lg M*: {masses}. z: {redshifts}."
        return f"{self.citation}. {facts} {self.remark}".strip()

    def __repr__(self) -> str:
        return f"<PublishedRelation {self.name}>"


def _within(values: Floats, ends: tuple[float, float] | None) -> np.ndarray:
    """Return which values lie in a range, allowing for rounding. Without a range, all do."""
    low, high = ends or (-np.inf, np.inf)
    return (values >= low - 1e-9) & (values <= high + 1e-9)


def _age(redshift: Floats) -> Floats:
    """Return the age in Gyr of a flat universe with h = 0.7 and Ωm = 0.3, as these papers use."""
    vacuum = 1 - _MATTER
    growth = np.arcsinh(np.sqrt(vacuum / _MATTER) * (1 + redshift) ** -1.5)
    return 2 / 3 * _HUBBLE_TIME / np.sqrt(vacuum) * growth


class Speagle2014(PublishedRelation):
    """The star-forming sequence through cosmic time, as a power law."""

    name = "speagle2014"
    label = "Speagle et al. (2014)"
    article = Article(
        "Speagle, J. S. and Steinhardt, C. L. and Capak, P. L. and Silverman, J. D.",
        2014,
        r"A Highly Consistent Framework for the Evolution of the Star-Forming ``Main Sequence'' "
        r"from $z \sim 0$--6",
        "ApJS",
        214,
        "15",
    )
    statistic = "a compilation of sequences"
    imf = "Kroupa"
    mass_range = (9.7, 11.1)
    redshift_range = (0.0, 6.0)
    remark = "At z = 0 it is an extrapolation."

    def formula(self, lg_mass: Floats, redshift: Floats) -> Floats:
        age = _age(redshift)
        return (0.84 - 0.026 * age) * lg_mass - (6.51 - 0.11 * age)


class Renzini2015(PublishedRelation):
    """The ridge line of nearby star-forming galaxies."""

    name = "renzini2015"
    label = "Renzini & Peng (2015)"
    article = Article(
        "Renzini, A. and Peng, Y.-j.",
        2015,
        "An Objective Definition for the Main Sequence of Star-forming Galaxies",
        "ApJL",
        801,
        "L29",
    )
    statistic = "mode"
    redshift_range = (0.02, 0.085)

    def formula(self, lg_mass: Floats, redshift: Floats) -> Floats:
        return 0.76 * lg_mass - 7.64


class Schreiber2015(PublishedRelation):
    """The mean SFR of distant star-forming galaxies."""

    name = "schreiber2015"
    label = "Schreiber et al. (2015)"
    article = Article(
        "Schreiber, C. and Pannella, M. and Elbaz, D. and others",
        2015,
        "The Herschel view of the dominant mode of galaxy growth from $z = 4$ to the present day",
        "A&A",
        575,
        "A74",
    )
    statistic = "mean of star-forming galaxies"
    matches = "mean"
    imf = "Salpeter"
    redshift_range = (0.3, 4.0)
    remark = "Its masses and SFRs are divided by 1.73 here, for a Chabrier IMF."

    def formula(self, lg_mass: Floats, redshift: Floats) -> Floats:
        u = lg_mass + _SALPETER_TO_CHABRIER - 9
        r = np.log10(1 + redshift)
        lg_sfr = u - 0.5 + 1.5 * r - 0.3 * np.maximum(0, u - 0.36 - 2.5 * r) ** 2
        return lg_sfr - _SALPETER_TO_CHABRIER


class Saintonge2022(PublishedRelation):
    """The bending sequence of nearby galaxies."""

    name = "saintonge2022"
    label = "Saintonge & Catinella (2022)"
    article = Article(
        "Saintonge, A. and Catinella, B.",
        2022,
        "The Cold Interstellar Medium of Galaxies in the Local Universe",
        "ARA&A",
        60,
        "319",
    )

    def formula(self, lg_mass: Floats, redshift: Floats) -> Floats:
        return 0.412 - np.log10(1 + 10 ** (-0.718 * (lg_mass - 10.59)))


class Popesso2023(PublishedRelation):
    """The bending sequence through cosmic time."""

    name = "popesso2023"
    label = "Popesso et al. (2023)"
    article = Article(
        "Popesso, P. and Concas, A. and Cresci, G. and others",
        2023,
        "The main sequence of star-forming galaxies across cosmic times",
        "MNRAS",
        519,
        "1526",
    )
    statistic = "a compilation of sequences"
    imf = "Kroupa"
    mass_range = (8.5, 11.5)
    redshift_range = (0.0, 6.0)

    def formula(self, lg_mass: Floats, redshift: Floats) -> Floats:
        age = _age(redshift)
        return 2.71 - 0.186 * age - np.log10(1 + 10 ** (10.86 - 0.0729 * age - lg_mass))


class Catinella2018(PublishedRelation):
    """The median HI mass of xGASS, in bins of stellar mass. Between them it is interpolated."""

    name = "catinella2018"
    label = "Catinella et al. (2018)"
    article = Article(
        "Catinella, B. and Saintonge, A. and Janowiecki, S. and others",
        2018,
        "xGASS: total cold gas scaling relations and molecular-to-atomic gas ratios of galaxies "
        "in the local Universe",
        "MNRAS",
        476,
        "875",
    )
    quantity = "atomic"
    statistic = "median of all galaxies"
    matches = "median"
    main_only = False
    masses = (9.14, 9.44, 9.74, 10.07, 10.34, 10.65, 10.95, 11.20)
    mass_range = (masses[0], masses[-1])
    remark = "Limits entered it as values, so it is too high where many galaxies are undetected."
    _lg_fractions = (-0.09, -0.32, -0.66, -0.85, -1.28, -1.22, -1.71, -1.79)

    def formula(self, lg_mass: Floats, redshift: Floats) -> Floats:
        return lg_mass + np.interp(lg_mass, self.masses, self._lg_fractions)


class Tacconi2018(PublishedRelation):
    """The molecular depletion time. Called with no SFR, it is that on Speagle's sequence."""

    name = "tacconi2018"
    label = "Tacconi et al. (2018)"
    article = Article(
        "Tacconi, L. J. and Genzel, R. and Saintonge, A. and others",
        2018,
        "PHIBSS: Unified Scaling Relations of Gas Depletion Time and Molecular Gas Fractions",
        "ApJ",
        853,
        "179",
    )
    quantity = "depletion"
    statistic = "a power law through measured depletion times"
    matches = "mean_lg"
    mass_range = (9.0, 11.8)
    redshift_range = (0.0, 4.0)
    remark = "It holds from 1.3 dex below Speagle's sequence to 2.2 dex above it."
    redshift_exponent = -0.62
    offset_range = (-1.3, 2.2)

    def formula(self, lg_mass: Floats, redshift: Floats) -> Floats:
        return 0.09 + self.redshift_exponent * np.log10(1 + redshift) + 0.09 * (lg_mass - 10.7)

    def __call__(
        self,
        lg_mass: ArrayLike,
        redshift: ArrayLike | None = None,
        lg_sfr: ArrayLike | None = None,
    ) -> Floats:
        """Return lg(t/Gyr) at some lg SFR in Msun/yr, with NaN outside the range."""
        on_sequence = super().__call__(lg_mass, redshift)
        if lg_sfr is None:
            return on_sequence
        z = np.clip(0.0 if redshift is None else redshift, *self.redshift_range)
        offset = np.subtract(lg_sfr, Speagle2014().formula(np.asarray(lg_mass, float), z))
        return np.where(_within(offset, self.offset_range), on_sequence - 0.44 * offset, np.nan)


PUBLISHED: dict[str, PublishedRelation] = {
    each.name: each
    for each in (
        Speagle2014(),
        Renzini2015(),
        Schreiber2015(),
        Saintonge2022(),
        Popesso2023(),
        Catinella2018(),
        Tacconi2018(),
    )
}


def published_relation(name: str | PublishedRelation) -> PublishedRelation:
    """Return a published relation by its name.

    Parameters
    ----------
    name : str or PublishedRelation
        One of speagle2014, renzini2015, schreiber2015, saintonge2022 and popesso2023 for the SFR,
        catinella2018 for HI, and tacconi2018 for the depletion time. A relation is returned as it
        is. `PUBLISHED` is the dictionary of them all.

    Returns
    -------
    PublishedRelation
        The relation. Printing it gives its citation, statistic, IMF and range.

    Raises
    ------
    InputError
        If there is no relation of this name.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> analysis.published_relation("popesso2023").citation
    'Popesso et al. (2023), MNRAS 519, 1526'
    """
    if isinstance(name, PublishedRelation):
        return name
    if str(name).lower() not in PUBLISHED:
        raise InputError(f"There is no published relation {name!r}, only {', '.join(PUBLISHED)}.")
    return PUBLISHED[name.lower()]


def published_relations(names: Names) -> list[PublishedRelation]:
    """Return each of the relations that an option `published` names, once."""
    several = [names] if isinstance(names, str | PublishedRelation) else names
    return list(dict.fromkeys(map(published_relation, several)))


def star_forming_sequence(name: str | PublishedRelation) -> PublishedRelation:
    """Return a published relation, and refuse one that is no star-forming sequence."""
    relation = published_relation(name)
    if relation.quantity != "sfr" or not relation.main_only:
        known = ", ".join(each.name for each in PUBLISHED.values() if each.quantity == "sfr")
        raise InputError(f"{relation.label} is no star-forming sequence. These are: {known}.")
    return relation
