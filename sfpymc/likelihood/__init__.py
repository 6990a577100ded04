"""The censored copula likelihood. It knows nothing of stellar mass, and imports no PyMC."""

from sfpymc.likelihood.population import Population
from sfpymc.likelihood.quadrature.integral import log_likelihood

__all__ = ["Population", "log_likelihood"]
