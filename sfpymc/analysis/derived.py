"""The headline values of a fit, as a table."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sfpymc._summary import summarize
from sfpymc._types import Floats
from sfpymc.analysis import depletion, fitted, planes, sequence
from sfpymc.inference.result import Fit


def summary(fit: Fit) -> pd.DataFrame:
    """Return the parameters, then whichever derived quantities apply, all at 1e10 Msun.

    The columns are `quantity,median,sd,q025,q16,q84,q975`; docs/analysis.md lists the rows.
    """
    if fit.spec is None:
        return fit.summary()
    rows = _sequences(fit)
    with ThreadPoolExecutor(1) as pool:  # the compiled quantiles release the GIL
        plane = pool.submit(_plane, fit)
        rows |= _depletion(fit) | plane.result()
    return pd.concat([fit.summary(), summarize(rows)], ignore_index=True)


def _sequences(fit: Fit) -> dict[str, Floats]:
    spec, lines = fitted.model_of(fit), sequence.sequences(fit, draws=fitted.ENOUGH_DRAWS)
    wanted = {
        "local_slope": (lines.slope, spec.chosen("bending")),
        "scatter_up": (lines.scatter_up, spec.names),
        "scatter_down": (lines.scatter_down, spec.names),
        "zero_fraction": (lines.zero_fraction, spec.names if spec.zeros == "separate" else ()),
    }
    rows = {
        f"{quantity}[{name}]": draws[:, 0, spec.names.index(name)]
        for quantity, (draws, names) in wanted.items()
        for name in names
    }
    if spec.zeros == "joint":
        rows["zero_fraction"] = lines.zero_fraction[:, 0, 0]
    lg_unit = fitted.lg_to_standard(fit)
    if np.isfinite([lg_unit.get(role, np.nan) for role in ("atomic", "molecular")]).all():
        fraction = sequence.molecular_fraction(fit, draws=fitted.ENOUGH_DRAWS)
        rows["molecular_fraction"] = fraction[:, 0]
    return rows


def _depletion(fit: Fit) -> dict[str, Floats]:
    if not depletion.gases(fit):
        return {}
    curves, rows = depletion.standard_curves(fit), {}
    for gas, lg_time in curves.lg_time.items():
        rows[f"tdep_{gas}_slope"] = curves.slope(gas)
        if fit.catalog is not None:
            seen = depletion.apparent_depletion(fit, fit.catalog, gas=gas)
            if np.isfinite(seen.slope):  # a least-squares estimate, shown with its Gaussian error
                normal = ndtri((np.arange(2001) + 0.5) / 2001)
                rows[f"tdep_{gas}_slope_apparent"] = seen.slope + seen.slope_error * normal
        if curves.physical:
            rows[f"tdep_{gas}_gyr"] = 10 ** lg_time[:, curves.offset == 0]
    if "H2" in curves.lg_time:
        line, law = curves.broken_line(), depletion.power_law_of(fit, curves)
        rows |= {"alpha_1": line.alpha_1, "alpha_2": line.alpha_2, "alpha_break": line.knee}
        for form, each in (("power_law", law), ("reciprocal", law.reciprocal())):
            rows |= {f"{form}_alpha": each.alpha, f"{form}_beta": each.beta}
            if curves.physical:
                rows[f"{form}_t0_gyr"] = each.t0
        rows["reciprocal_alpha_direct"] = depletion.direct_alpha(fit, draws=depletion.CURVE_DRAWS)
    return rows


def _plane(fit: Fit) -> dict[str, Floats]:
    names = fitted.model_of(fit).names
    if len(names) < 3:
        return {}
    low, middle, high = (planes.plane(fit, lg_mass, draws=100) for lg_mass in (9.5, 10, 10.5))
    rows = {f"plane_normal[{name}]": middle.normal[:, k] for k, name in enumerate(names)}
    return rows | {"plane_thickness": middle.thickness, "plane_tilt_per_dex": low.tilt(high)}
