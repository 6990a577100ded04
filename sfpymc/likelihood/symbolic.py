"""The likelihood in a PyTensor graph. This is all of the kernel's Op that other packages may use.

It is a module of its own because importing it imports PyTensor.
"""

from sfpymc.likelihood._kernel.averaging import check_nodes, pick
from sfpymc.likelihood._kernel.layout import Form
from sfpymc.likelihood._kernel.op import CUTS, Inputs, likelihoods_in, logp_of, pack, population_of

__all__ = [
    "CUTS",
    "Form",
    "Inputs",
    "check_nodes",
    "likelihoods_in",
    "logp_of",
    "pack",
    "pick",
    "population_of",
]
