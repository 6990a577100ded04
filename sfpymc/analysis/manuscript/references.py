"""The works that a paragraph on the methods cites."""

from typing import NamedTuple


class Reference(NamedTuple):
    """A work: how a sentence names it, and its BibTeX entry."""

    name: str
    key: str
    fields: dict[str, str]

    def __str__(self) -> str:
        return f"({self.name})"

    @property
    def bibtex(self) -> str:
        """The entry for a .bib file."""
        fields = "".join(f"  {name} = {{{value}}},\n" for name, value in self.fields.items())
        return f"@article{{{self.key},\n{fields}}}\n"


FELDMANN = Reference(
    "Feldmann 2020",
    "Feldmann2020",
    {
        "author": "Feldmann, R.",
        "title": "{The link between star formation and gas in nearby galaxies}",
        "journal": "Communications Physics",
        "year": "2020",
        "volume": "3",
        "pages": "226",
        "doi": "10.1038/s42005-020-00493-0",
    },
)
HAHN = Reference(
    "Hahn et al. 2019",
    "Hahn2019",
    {
        "author": "Hahn, C. and Starkenburg, T. K. and Choi, E. and others",
        "title": "{IQ-Collaboratory 1.1: The Star-Forming Sequence of Simulated Central Galaxies}",
        "journal": "ApJ",
        "year": "2019",
        "volume": "872",
        "pages": "160",
        "archivePrefix": "arXiv",
        "eprint": "1809.01665",
    },
)
KELLY = Reference(
    "Kelly 2007",
    "Kelly2007",
    {
        "author": "Kelly, B. C.",
        "title": "{Some Aspects of Measurement Error in Linear Regression of Astronomical Data}",
        "journal": "ApJ",
        "year": "2007",
        "volume": "665",
        "pages": "1489--1506",
        "doi": "10.1086/519947",
    },
)
PYMC = Reference(
    "Abril-Pla et al. 2023",
    "AbrilPla2023",
    {
        "author": "Abril-Pla, O. and Andreani, V. and Carroll, C. and others",
        "title": "{PyMC: a modern, and comprehensive probabilistic programming framework in "
        "Python}",
        "journal": "PeerJ Computer Science",
        "year": "2023",
        "volume": "9",
        "pages": "e1516",
        "doi": "10.7717/peerj-cs.1516",
    },
)
NUTS = Reference(
    "Hoffman & Gelman 2014",
    "Hoffman2014",
    {
        "author": "Hoffman, M. D. and Gelman, A.",
        "title": "{The No-U-Turn Sampler: Adaptively Setting Path Lengths in Hamiltonian Monte "
        "Carlo}",
        "journal": "Journal of Machine Learning Research",
        "year": "2014",
        "volume": "15",
        "pages": "1593--1623",
    },
)
EMCEE = Reference(
    "Foreman-Mackey et al. 2013",
    "ForemanMackey2013",
    {
        "author": "Foreman-Mackey, D. and Hogg, D. W. and Lang, D. and Goodman, J.",
        "title": "{emcee: The MCMC Hammer}",
        "journal": "PASP",
        "year": "2013",
        "volume": "125",
        "pages": "306--312",
        "doi": "10.1086/670067",
    },
)
R_HAT = Reference(
    "Vehtari et al. 2021",
    "Vehtari2021",
    {
        "author": "Vehtari, A. and Gelman, A. and Simpson, D. and Carpenter, B. and "
        r"B{\"u}rkner, P.-C.",
        "title": r"{Rank-normalization, folding, and localization: An improved $\widehat{R}$ for "
        "assessing convergence of MCMC}",
        "journal": "Bayesian Analysis",
        "year": "2021",
        "volume": "16",
        "pages": "667--718",
        "doi": "10.1214/20-BA1221",
    },
)
REFERENCES = (FELDMANN, HAHN, KELLY, PYMC, NUTS, EMCEE, R_HAT)
