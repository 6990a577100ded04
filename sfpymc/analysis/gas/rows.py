"""The rows that a summary has about gas. Each function returns posterior draws by row name."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtri

from sfpymc._types import Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.gas import depletion, planes, roles
from sfpymc.analysis.groups import affordable
from sfpymc.analysis.sequence import at_pivot
from sfpymc.inference.result import Fit


def fraction_rows(
    fit: Fit, *, group: str | None = None, covariates: Mapping[str, float] | None = None
) -> dict[str, Floats]:
    """Return the molecular fraction, if the fit has both gases in units of mass."""
    if not fitted.axis(fit).is_mass or np.isnan(roles.lg_gas_unit_ratio(fit)):
        return {}
    draws = affordable(fit, fitted.ENOUGH_DRAWS, group)
    fraction = roles.molecular_fraction(fit, group=group, covariates=covariates, draws=draws)
    return {"molecular_fraction": fraction[:, 0]}


def time_rows(fit: Fit, **options: Any) -> dict[str, Floats]:
    """Return the true depletion times and their slopes alone, given `depletion_times`' options."""
    if not depletion.gases(fit):
        return {}
    curves = depletion.depletion_times(fit, offset=np.arange(-5, 6) / 10, **options)
    return {name: x for gas in curves.lg_time for name, x in _gas_rows(curves, gas).items()}


def _gas_rows(curves: depletion.Depletion, gas: str) -> dict[str, Floats]:
    """Return one gas's slope and, if the units are known, its depletion time on the sequence."""
    rows = {f"tdep_{gas}_slope": curves.slope(gas)}
    if curves.physical:
        rows[f"tdep_{gas}_gyr"] = 10 ** curves.lg_time[gas][:, curves.offset == 0]
    return rows


def depletion_rows(fit: Fit) -> dict[str, Floats]:
    """Return the depletion times, their slopes and their laws, for the gases that the fit has."""
    if not depletion.gases(fit):
        return {}
    curves = depletion.standard_curves(fit)
    draws = affordable(fit, depletion.CURVE_DRAWS)
    rows: dict[str, Floats] = {}
    for gas in curves.lg_time:
        rows |= _gas_rows(curves, gas)
        if fit.catalog is not None:
            seen = depletion.apparent_depletion(fit, fit.catalog, gas=gas)
            if np.isfinite(seen.slope):
                # This estimate has no posterior. Even Gaussian quantiles stand in for draws.
                normal = ndtri((np.arange(2001) + 0.5) / 2001)
                rows[f"tdep_{gas}_slope_apparent"] = seen.slope + seen.slope_error * normal
    if "H2" in curves.lg_time:
        line = curves.broken_line()
        law = depletion.power_law_of(fit, curves, at_pivot(fit, draws=draws))
        rows |= {"alpha_1": line.alpha_1, "alpha_2": line.alpha_2, "alpha_break": line.knee}
        for form, each in (("power_law", law), ("reciprocal", law.reciprocal())):
            rows |= {f"{form}_alpha": each.alpha, f"{form}_beta": each.beta}
            if curves.physical:
                rows[f"{form}_t0_gyr"] = each.t0
        rows["reciprocal_alpha_direct"] = depletion.direct_alpha(fit, draws=draws)
    return rows


def plane_rows(fit: Fit) -> dict[str, Floats]:
    """Return the plane's normal, thickness and tilt, if the fit has a plane."""
    names = planes.plane_variables(fit)
    if not names:
        return {}
    low, middle, high = (planes.plane(fit, lg_mass, draws=100) for lg_mass in (9.5, 10, 10.5))
    rows = {f"plane_normal[{name}]": middle.normal[:, k] for k, name in enumerate(names)}
    return rows | {"plane_thickness": middle.thickness, "plane_tilt_per_dex": low.tilt(high)}
