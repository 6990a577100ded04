"""From a user's table to a validated catalogue."""

from sfpymc.catalog.catalog import Catalog
from sfpymc.catalog.measurements import Kind, Measurements

__all__ = ["Catalog", "Kind", "Measurements"]
