"""What a regression predicts at any true x."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from sfpymc._errors import InputError
from sfpymc._summary import BANDS
from sfpymc._types import Floats
from sfpymc.catalog import Catalog
from sfpymc.catalog.points import as_numbers
from sfpymc.inference.result import Fit
from sfpymc.model.calibration import OFFSET
from sfpymc.model.regression import Frame

_DRAWS = 4000
_AT_ONCE = 500  # values of x, which bounds the memory


class Lines(NamedTuple):
    """Draws of a regression's line and scatter, with the points that it was fitted to."""

    catalog: Catalog
    frame: Frame
    draws: dict[str, Floats]

    @classmethod
    def of(cls, fit: Fit, count: int) -> "Lines":
        """Take some of a fit's draws."""
        if fit.regression is None or fit.catalog is None:
            raise InputError("This needs a fit by regress, with its points.")
        return cls(fit.catalog, Frame.of(fit.catalog), fit.draws(count))

    def slopes(self, name: str = "slope") -> Floats:
        """Return the (draw, predictor) draws of a slope."""
        return self.draws[name].reshape(len(self.draws[name]), -1)

    def calibrated_y(self) -> Floats:
        """Return each point's measured y, less its survey's calibration offset."""
        y = self.catalog.measurements.value[:, -1]
        if OFFSET not in self.draws:
            return y
        return y - self.frame.calibrated @ np.median(self.draws[OFFSET], axis=0)

    def height(self, x: Floats, kind: str = "") -> Floats:
        """Return the (draw, point) line at (point, predictor) x. `kind` may be "inverse_"."""
        return self.draws[f"{kind}intercept"][:, None] + self.slopes(f"{kind}slope") @ x.T

    def scatter(self, x: Floats) -> Floats:
        """Return the (draw, point or 1) scatter there, without the outliers'."""
        scatter = self.draws["scatter"][:, None]
        if "scatter_slope" not in self.draws:
            return scatter
        return scatter * 10 ** (self.slopes("scatter_slope") @ (x - self.frame.pivot).T)

    def new_points(self, x: Floats) -> Floats:
        """Return the (draw, point) true y of new points. They are the same at every call."""
        count = len(self.draws["scatter"])
        rng = np.random.default_rng(0)
        evenly = (np.arange(count) + 0.5) / count
        is_outlier = rng.permutation(evenly) < self.draws.get("outlier_fraction", 0.0)
        excess = np.where(is_outlier, self.draws.get("outlier_scatter", 0.0), 0.0)
        noise = ndtri(rng.permutation(evenly))
        return self.height(x) + np.hypot(self.scatter(x), excess[:, None]) * noise[:, None]


def predict_y(fit: Fit, x: ArrayLike, *, of: Literal["point", "line"] = "point") -> pd.DataFrame:
    """Return what a regression predicts for y at some true values of x.

    Parameters
    ----------
    fit : Fit
        A result of `sfpymc.regress`.
    x : array_like of shape (m,) or (m, p)
        The true predictors, in the order of the fit. A DataFrame's columns are matched by name.
    of : {"point", "line"}, default "point"
        Whether to predict the true y of a new point, which includes the intrinsic scatter and any
        outliers, or the line itself.

    Returns
    -------
    pandas.DataFrame
        A row for each x: the predictors, then y's `median`, `sd` and the quantiles `q025`, `q16`,
        `q84` and `q975`. `extrapolated` says whether a predictor lies outside the fitted points.

    Raises
    ------
    InputError
        If the fit is no regression, or x has the wrong shape or is not finite.

    Examples
    --------
    >>> import numpy as np
    >>> import sfpymc as sf
    >>> rng = np.random.default_rng(1)
    >>> x = rng.normal(size=200)
    >>> result = sf.regress(x, 1 + 2 * x + rng.normal(0, 0.3, 200), seed=1)
    >>> sf.analysis.predict_y(result, [0.0, 1.0])["median"].round().tolist()
    [1.0, 3.0]
    """
    if of not in ("point", "line"):
        raise InputError(f'of is "point" or "line", not {of!r}.')
    lines = Lines.of(fit, _DRAWS)
    names = list(lines.catalog.variables[:-1])
    places = _checked(x, names)
    predict = lines.new_points if of == "point" else lines.height
    rows = []
    for some in np.array_split(places, 1 + len(places) // _AT_ONCE):
        y = predict(some)
        median, *bands = np.quantile(y, [0.5, *BANDS.values()], axis=0)
        rows.append(np.column_stack([some, median, y.std(axis=0), *bands]))
    fitted = lines.catalog.measurements.value[:, :-1]
    is_outside = (places < np.nanmin(fitted, axis=0)) | (places > np.nanmax(fitted, axis=0))
    table = pd.DataFrame(np.vstack(rows), columns=[*names, "median", "sd", *BANDS])
    return table.assign(extrapolated=is_outside.any(axis=1))


def _checked(x: ArrayLike, names: list[str]) -> Floats:
    """Return new values of the predictors, of shape (point, predictor)."""
    if isinstance(x, pd.DataFrame) and set(names) <= set(x.columns):
        x = x[names]
    given = as_numbers("x", x)
    places = given.reshape(-1, 1) if len(names) == 1 and given.ndim < 2 else np.atleast_2d(given)
    if places.shape[1:] != (len(names),):
        raise InputError(
            f"x has the shape {given.shape}. Give a row for each prediction, with a value for each "
            f"of {', '.join(names)}."
        )
    if not np.isfinite(places).all():
        raise InputError("A prediction needs a finite value of every predictor.")
    return places


def explanations(fit: Fit) -> list[str]:
    """Return sentences that say what each of a regression's lines and scatters is."""
    spec = fit.regression
    assert spec is not None and fit.catalog is not None
    *predictors, y = map(fit.catalog.label, fit.catalog.variables)
    x = ", ".join(predictors)
    sentences = [
        f"slope and intercept give the mean of {y} at fixed true {x}, and scatter its spread."
    ]
    if spec.changing_scatter:
        pivot = ", ".join(f"{each:.6g}" for each in Frame.of(fit.catalog).pivot)
        sentences.append(f"scatter holds at {x} = {pivot}; scatter_slope is that of lg scatter.")
    if spec.heavy_tails:
        sentences.append("Outliers have outlier_scatter too, which adds in quadrature.")
    if spec.inverse:
        sentences.append(
            f"The inverse fit predicts {x} from the true {y}. It is solved for {y}, like the "
            f"others, but inverse_scatter is in {x}."
        )
    if spec.orthogonal:
        sentences.append(
            "The orthogonal fit has the least perpendicular scatter, and so depends on the units. "
            "It predicts neither side."
        )
    return sentences
