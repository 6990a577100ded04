import pytest

from sfpymc.evolution import DepletionLaw, Line, Relations


@pytest.fixture(scope="session")
def relations():
    """The paper's exponents, with round normalisations that depend on no fit."""
    return Relations(
        DepletionLaw(0.8, alpha=-0.24, beta=0.28),
        sfs=Line(-0.2, 0.54),
        ngs=Line(9.5, 0.33),
        mgs=Line(8.75, 0.69),
    )
