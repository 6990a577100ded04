"""Three published regressions' data, as arguments of `regress`."""

from pathlib import Path

import numpy as np

import sfpymc as sf

type Points = dict[str, np.ndarray]


def m_sigma(folder: Path) -> Points:
    """lg(M/Msun) of 230 black holes against lg(σ / 200 km/s), from van den Bosch (2016).

    The table does not say where its 49 upper limits lie. The value plus its error gives the
    published slope. linmix cannot sample a sharp limit, so each gets the detections' median error.
    """
    table = sf.catalog.read_table(folder / "vandenbosch2016.fits")
    table = table.take(table.matches({"SELECTED": 1}))
    is_limit = table.matches({"UPPERLIMIT": 1})
    error = table.numbers("DMBH")
    return {
        "x": table.numbers("SIG") - np.log10(200),
        "y": table.numbers("MBH") + np.where(is_limit, error, 0.0),
        "x_error": table.numbers("DSIG"),
        "y_error": np.where(is_limit, np.median(error[~is_limit]), error),
        "y_upper": is_limit,
    }


def kennicutt_schmidt(folder: Path, *, with_atomic: bool) -> Points:
    """lg ΣSFR against lg Σgas or lg ΣH2, from de los Reyes and Kennicutt (2019, erratum).

    Where H2 is an upper limit, so is the sum of HI and H2.
    """
    table = sf.catalog.read_table(folder / "delosreyes2019_mrt.txt")
    gas = table.numbers("logSigH2")
    if with_atomic:
        gas = np.log10(10**gas + 10 ** table.numbers("logSigHI"))
    points = {
        "x": gas,
        "y": table.numbers("logSigSFRcorr"),
        "x_error": np.full(len(table), 0.1),
        "y_error": table.numbers("e_logSFRcorr"),
        "x_upper": table.numbers("n_logSigH2") == 1,
        "y_upper": table.numbers("n_logSFRcorr") == 1,
    }
    return some(points, np.isfinite(points["x"] + points["y"]))


def fundamental_plane(folder: Path) -> tuple[Points, np.ndarray]:
    """lg Re against lg Ie and lg σ for 8,803 galaxies of 6dFGS, and their weights.

    They are from Campbell et al. (2014), as distributed with hyperfit.
    """
    table = sf.catalog.read_table(folder / "fundamental_plane_6dfgs.txt")
    predictors = ("logIe_J", "logsigma")
    points = {
        "x": np.column_stack([table.numbers(name) for name in predictors]),
        "y": table.numbers("logRe_J"),
        "x_error": np.column_stack([table.numbers(f"{name}_err") for name in predictors]),
        "y_error": table.numbers("logRe_J_err"),
        "error_correlation": np.tile([-0.95, 0.0], (len(table), 1)),
    }
    return points, table.numbers("weights")


def some(points: Points, rows: np.ndarray) -> Points:
    """Return some of the points."""
    return {name: values[rows] for name, values in points.items()}
