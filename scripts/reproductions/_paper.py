"""The two samples of Feldmann (2020), which the reproductions share."""

from typing import Any

import sfpymc as sf

SAMPLES = {"representative": {"in_C18": True}, "extended": {}}
ALPHA_1 = "-0.25 (95%: -0.34 to -0.13)"  # The paper's value, of the extended sample.


def read_sample(table: Any, name: str) -> sf.Catalog:
    """Return one of `SAMPLES` from the paper's table, with errors as quoted like the paper's."""
    return sf.read_catalog(table, mass_range=(9, 11), select=SAMPLES[name], errors="as-quoted")
