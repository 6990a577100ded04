"""From a user's table to a validated catalogue."""

from sfpymc.catalog.axis import NO_X, STELLAR_MASS, Axis
from sfpymc.catalog.catalog import Catalog
from sfpymc.catalog.combine import combine_catalogs
from sfpymc.catalog.flux_limits import alfalfa_flux_limit
from sfpymc.catalog.io.formats import read_table
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.measurements import Kind, Measurements
from sfpymc.catalog.membership import Surveys
from sfpymc.catalog.prepare import censor, impute_errors
from sfpymc.catalog.read import read_catalog
from sfpymc.catalog.selection import Selection
from sfpymc.catalog.shared import ErrorCorrelation, SharedError
from sfpymc.catalog.xgass import join_xgass

__all__ = [
    "NO_X",
    "STELLAR_MASS",
    "Axis",
    "Catalog",
    "ErrorCorrelation",
    "Kind",
    "Measurements",
    "Selection",
    "SharedError",
    "Surveys",
    "Table",
    "alfalfa_flux_limit",
    "censor",
    "combine_catalogs",
    "impute_errors",
    "join_xgass",
    "read_catalog",
    "read_table",
]
