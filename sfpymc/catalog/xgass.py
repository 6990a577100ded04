"""Joining xGASS (Catinella et al. 2018) and xCOLD GASS (Saintonge et al. 2017)."""

from typing import Any

import numpy as np
import pandas as pd

from sfpymc._types import Bools, Floats
from sfpymc.catalog.io.formats import read_table
from sfpymc.catalog.io.table import Table
from sfpymc.catalog.placeholders import without_missing
from sfpymc.catalog.prepare import censor, impute_errors

# xGASS lists no HI errors. These are the median fractional errors in Feldmann's (2020) table.
_HI_ERROR = {"ALFALFA": 0.04, "marginal": 0.28, "other": 0.13}


def join_xgass(xgass: Any, xcoldgass: Any) -> pd.DataFrame:
    """Join the two surveys' own tables by ID, as Feldmann (2020) did, ready for `read_catalog`.

    SFRs come from xGASS where it has one. An SFR below its error becomes a 1σ limit, and one
    with no error gets it from `impute_errors`. As in the published table, those are not then
    censored; `censor(table, "SFR", sigma=1)` does that too. HI limits are at 5σ, H2 limits at 3σ.

    Parameters
    ----------
    xgass, xcoldgass : str, Path or table
        `xGASS_representative_sample.fits` and `xCOLDGASS_PubCat.fits`; see `read_table`.

    Returns
    -------
    pandas.DataFrame
        A row for each galaxy in either survey, with the standard columns for SFR (Msun/yr), MHI
        (Msun, without helium) and MH2 (Msun, with helium). The further columns are `ID`, `z`,
        `e_SFR_est` (the error is imputed), `in_C18` (in xGASS), `in_S17` (in xCOLD GASS) and
        `env_code_B`.

    Raises
    ------
    InputError
        If a table lacks one of the survey's columns, or repeats an ID.

    Examples
    --------
    This needs the two surveys' files.

    >>> from sfpymc.catalog import join_xgass
    >>> files = ["xGASS_representative_sample.fits", "xCOLDGASS_PubCat.fits"]
    >>> len(join_xgass(*files))  # doctest: +SKIP
    1234
    """
    atomic = _xgass(read_table(xgass))
    molecular = _xcoldgass(read_table(xcoldgass))
    table = atomic.combine_first(molecular)
    # A value and its error must come from the same survey.
    has_sfr = atomic.index[atomic["SFR"].notna()]
    table.loc[has_sfr, "e_SFR"] = atomic.loc[has_sfr, "e_SFR"]
    for name in ("MHI_censored", "MH2_censored"):
        table[name] = table[name].eq(True)
    table["in_C18"] = table.index.isin(atomic.index)
    table["in_S17"] = table.index.isin(molecular.index)

    errors = impute_errors(table["SFR"], table["e_SFR"], lg_mass=table["lgMstar"])
    imputed = table["SFR"].notna() & table["e_SFR"].isna()
    table = censor(table, "SFR", sigma=1).assign(e_SFR=errors, e_SFR_est=imputed)
    order = [
        column
        for name in ("SFR", "MHI", "MH2")
        for column in (name, f"e_{name}", f"{name}_censored", f"{name}_limit")
    ]
    order = ["z", "lgMstar", *order, "e_SFR_est", "in_C18", "in_S17", "env_code_B"]
    return table[order].reset_index()


def _xgass(table: Table) -> pd.DataFrame:
    """Return the masses, SFRs and HI of xGASS, by ID."""
    source = table.numbers("HIsrc")
    fraction = np.select(
        [source == 1, np.isin(table.numbers("HI_FLAG"), (2, 3))],
        [_HI_ERROR["ALFALFA"], _HI_ERROR["marginal"]],
        _HI_ERROR["other"],
    )
    # The paper takes the survey's error only for an SFR that has both UV and infrared light.
    both_bands = np.isin(table.numbers("SFRcase_best"), (1, 2))
    columns = {
        "z": np.where(source == 4, table.numbers("zSDSS"), table.numbers("zHI")),
        "lgMstar": table.numbers("lgMstar"),
        "SFR": without_missing(table.numbers("SFR_best"), (-99,)),
        "e_SFR": np.where(
            both_bands, without_missing(table.numbers("SFRerr_best"), (-99, 0)), np.nan
        ),
        "env_code_B": table.numbers("env_code_B"),
    }
    gas = _gas("MHI", 10 ** table.numbers("lgMHI"), fraction, source == 4, sigma=5)
    return _by_id(table, "GASS", columns | gas)


def _xcoldgass(table: Table) -> pd.DataFrame:
    """Return the masses, SFRs and H2 of xCOLD GASS, by ID."""
    undetected = table.numbers("FLAG_CO") == 2
    lg_gas = np.where(undetected, table.numbers("LIM_LOGMH2"), table.numbers("LOGMH2"))
    # LOGMH2_ERR includes the conversion factor's uncertainty, which is no measurement noise.
    fraction = table.numbers("LCO_COR_ERR") / table.numbers("LCO_COR")
    sfr = 10 ** without_missing(table.numbers("LOGSFR_BEST"), (-np.inf,))
    error = np.log(10) * sfr * table.numbers("LOGSFR_ERR")
    columns = {
        "z": table.numbers("Z_SDSS"),
        "lgMstar": table.numbers("LOGMSTAR"),
        "SFR": sfr,
        "e_SFR": np.where(error > 0, error, np.nan),
    }
    return _by_id(table, "ID", columns | _gas("MH2", 10**lg_gas, fraction, undetected, sigma=3))


def _gas(
    name: str, mass: Floats, fraction: Floats, undetected: Bools, *, sigma: float
) -> dict[str, Any]:
    """Return the standard columns of a gas mass with fractional errors and limits at `sigma`."""
    return {
        name: np.where(undetected, np.nan, mass),
        f"e_{name}": mass * np.where(undetected, 1 / sigma, fraction),
        f"{name}_censored": undetected,
        f"{name}_limit": np.where(undetected, mass, np.nan),
    }


def _by_id(table: Table, key: str, columns: dict[str, Any]) -> pd.DataFrame:
    """Return the columns with the survey's IDs as their index."""
    ids = pd.Index(table.numbers(key))
    table.refuse(ids.duplicated() | ids.isna(), key, "the ID {cell} is empty or repeated.")
    return pd.DataFrame(columns, index=ids.astype(np.int64).rename("ID"))
