"""The works that a paragraph on the methods cites."""

from typing import NamedTuple

from sfpymc.analysis.published import Article


class Reference(NamedTuple):
    """A work: how a sentence names it, its BibTeX key, and its record."""

    name: str
    key: str
    article: Article

    def __str__(self) -> str:
        return f"({self.name})"


FELDMANN = Reference(
    "Feldmann 2020",
    "feldmann2020",
    Article(
        "Feldmann, R.",
        2020,
        "The link between star formation and gas in nearby galaxies",
        "Communications Physics",
        3,
        "226",
        "10.1038/s42005-020-00493-0",
    ),
)
HAHN = Reference(
    "Hahn et al. 2019",
    "hahn2019",
    Article(
        "Hahn, C. and Starkenburg, T. K. and Choi, E. and others",
        2019,
        "IQ-Collaboratory 1.1: The Star-Forming Sequence of Simulated Central Galaxies",
        "ApJ",
        872,
        "160",
    ),
)
KELLY = Reference(
    "Kelly 2007",
    "kelly2007",
    Article(
        "Kelly, B. C.",
        2007,
        "Some Aspects of Measurement Error in Linear Regression of Astronomical Data",
        "ApJ",
        665,
        "1489--1506",
        "10.1086/519947",
    ),
)
PYMC = Reference(
    "Abril-Pla et al. 2023",
    "abrilpla2023",
    Article(
        "Abril-Pla, O. and Andreani, V. and Carroll, C. and others",
        2023,
        "PyMC: a modern, and comprehensive probabilistic programming framework in Python",
        "PeerJ Computer Science",
        9,
        "e1516",
        "10.7717/peerj-cs.1516",
    ),
)
NUTS = Reference(
    "Hoffman & Gelman 2014",
    "hoffman2014",
    Article(
        "Hoffman, M. D. and Gelman, A.",
        2014,
        "The No-U-Turn Sampler: Adaptively Setting Path Lengths in Hamiltonian Monte Carlo",
        "Journal of Machine Learning Research",
        15,
        "1593--1623",
    ),
)
EMCEE = Reference(
    "Foreman-Mackey et al. 2013",
    "foremanmackey2013",
    Article(
        "Foreman-Mackey, D. and Hogg, D. W. and Lang, D. and Goodman, J.",
        2013,
        "emcee: The MCMC Hammer",
        "PASP",
        125,
        "306--312",
        "10.1086/670067",
    ),
)
R_HAT = Reference(
    "Vehtari et al. 2021",
    "vehtari2021",
    Article(
        r"Vehtari, A. and Gelman, A. and Simpson, D. and Carpenter, B. and B{\"u}rkner, P.-C.",
        2021,
        r"Rank-normalization, folding, and localization: An improved $\widehat{R}$ for "
        "assessing convergence of MCMC",
        "Bayesian Analysis",
        16,
        "667--718",
        "10.1214/20-BA1221",
    ),
)
REFERENCES = (FELDMANN, HAHN, KELLY, PYMC, NUTS, EMCEE, R_HAT)
