"""The censored copula likelihood. It knows nothing of stellar mass, and imports no PyMC."""

from sfpymc.likelihood.general.marginals import LgSkewNormal, LgStudentT
from sfpymc.likelihood.general.population import GeneralPopulation
from sfpymc.likelihood.population import Population
from sfpymc.likelihood.quadrature.integral import log_likelihood

__all__ = ["GeneralPopulation", "LgSkewNormal", "LgStudentT", "Population", "log_likelihood"]
