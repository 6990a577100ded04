"""The censored copula likelihood. It knows nothing of stellar mass, and imports no PyMC."""

from sfpymc.likelihood.defaults import default_rule
from sfpymc.likelihood.error_laws import observe
from sfpymc.likelihood.population import Population
from sfpymc.likelihood.refinement import log_likelihood
from sfpymc.likelihood.rule import Rule

__all__ = ["Population", "Rule", "default_rule", "log_likelihood", "observe"]
