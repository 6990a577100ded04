"""The likelihood in a PyTensor graph. This is all of the kernel's Op that other packages may use.

It is a module of its own because importing it imports PyTensor.
"""

from sfpymc.likelihood._kernel.averaging import check_nodes, pick
from sfpymc.likelihood._kernel.layout import Form
from sfpymc.likelihood._kernel.op import (
    CUTS,
    CopulaLogp,
    Inputs,
    columns_of,
    likelihoods_in,
    logp_of,
    pack,
    population_of,
    value_from_gradient_pass,
)

__all__ = [
    "CUTS",
    "CopulaLogp",
    "Form",
    "Inputs",
    "check_nodes",
    "columns_of",
    "likelihoods_in",
    "logp_of",
    "pack",
    "pick",
    "population_of",
    "value_from_gradient_pass",
]
