"""Several fits, groups or values of a covariate in one figure, each with its label and colour."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.typing import ColorType

from sfpymc._errors import InputError
from sfpymc.analysis import fitted
from sfpymc.analysis.groups import group_names
from sfpymc.analysis.residuals import covariate_of
from sfpymc.inference.result import Fit
from sfpymc.plots import marks
from sfpymc.plots.sample import Sample, ShowData
from sfpymc.plots.style import Colours, literal, one_each, palette

type Fits = Fit | Mapping[str, Fit]
type Groups = Sequence[str]  # or "all"
type Covariates = Mapping[str, float | Sequence[float]]

MOST_CURVES = 30


class Shown(NamedTuple):
    """A sample, with the label and the colour that it has in every panel."""

    sample: Sample
    label: str | None
    colour: ColorType | None
    rows: ShowData = True  # the galaxies to draw with it

    @property
    def fit(self) -> Fit:
        """The sample's fit."""
        return self.sample.fit

    @property
    def look(self) -> dict[str, Any]:
        """The arguments that give a panel this label and colour."""
        return {"label": self.label, "color": self.colour}

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that give a panel this sample, label and colour."""
        return self.look | self.sample.where

    def data(self, show_data: bool) -> ShowData:
        """Return which galaxies a panel should draw."""
        return self.rows if show_data else False

    def has(self, variable: str) -> bool:
        """Return whether the fit has a variable."""
        return variable in fitted.model_of(self.fit).names


def labelled(
    fits: Fits,
    colors: Colours,
    groups: Groups = (),
    covariates: Covariates | None = None,
) -> list[Shown]:
    """Return what a figure draws: each fit, split into its groups and values of covariates.

    Each gets a label and a colour of its own. A lone fit needs neither.
    """
    if isinstance(fits, Fit):
        whole = [Shown(Sample(fits), None, None)]
    elif isinstance(fits, Mapping) and fits and all(isinstance(x, Fit) for x in fits.values()):
        whole = [Shown(Sample(fit), str(label), None) for label, fit in fits.items()]
    else:
        raise InputError('Give a fit, or several by their labels: {"xGASS": one, "mine": another}.')
    shown = [part for each in whole for part in _by_group(each, groups)]
    for name, values in (covariates or {}).items():
        shown = [part for each in shown for part in _by_value(each, name, values)]
    if len(shown) > MOST_CURVES:
        raise InputError(
            f"{len(shown)} curves are too many for one panel. Choose up to {MOST_CURVES}."
        )
    default = _colours(shown, is_ordered=len(whole) == 1 and not groups)
    colours = one_each(colors, default, "curves' colours")
    return [each._replace(colour=colour) for each, colour in zip(shown, colours, strict=True)]


def _by_group(whole: Shown, groups: Groups) -> list[Shown]:
    """Split a fit into some of its groups, which are followed by the whole sample."""
    if not groups:
        return [whole]
    if not group_names(whole.fit):
        raise InputError(f"{whole.label or 'This fit'} has no groups. Fit it with a group column.")
    if isinstance(groups, str):
        groups = group_names(whole.fit) if groups == "all" else [groups]
    parts = [
        Shown(Sample(whole.fit, str(name)), _longer(whole.label, literal(name)), None)
        for name in groups
    ]
    return [*parts, whole._replace(label=_longer(whole.label, "whole sample"), rows=False)]


def _by_value(whole: Shown, name: str, values: float | Sequence[float]) -> list[Shown]:
    """Split a sample by values of a covariate. Each galaxy goes with the value nearest its own."""
    chosen = np.atleast_1d(values).tolist()
    if not chosen:
        raise InputError(f"Give at least one value of the covariate {name!r}.")
    parts = []
    for value in chosen:
        sample = whole.sample._replace(covariates={**(whole.sample.covariates or {}), name: value})
        label = _longer(whole.label, Sample(whole.fit, covariates={name: value}).name)
        parts.append(whole._replace(sample=sample, label=label))
    if whole.fit.catalog is None:
        return parts
    column = covariate_of(whole.fit, name).column(whole.fit.catalog)
    nearest = np.where(np.isnan(column), -1, abs(column[:, None] - chosen).argmin(axis=1))
    return [each._replace(rows=whole.rows & (nearest == i)) for i, each in enumerate(parts)]


def _at_redshift(shown: Shown, redshift: float | None) -> Shown:
    """Move a sample to a redshift, if that is one of its covariates and has no value yet."""
    sample = shown.sample.at_redshift(redshift)
    before = shown.sample.covariates or {}
    added = {name: value for name, value in (sample.covariates or {}).items() if name not in before}
    if not added:
        return shown
    label = _longer(shown.label, Sample(shown.fit, covariates=added).name)
    return shown._replace(sample=sample, label=label)


def _longer(label: str | None, words: str) -> str:
    """Add some words to a label, which may not exist yet."""
    return words if label is None else f"{label}, {words}"


def _colours(shown: Sequence[Shown], *, is_ordered: bool) -> list[Any]:
    """Return the default colours. They run along a scale for the values of a covariate."""
    import seaborn as sns

    if len(shown) == 1:
        return [None]
    if is_ordered:
        return list(sns.color_palette("viridis", len(shown)))
    if shown[-1].label == "whole sample":
        return [*palette(len(shown) - 1), "0.2"]
    return palette(len(shown))


def on_one_axis(
    fits: Fits,
    colors: Colours,
    groups: Groups = (),
    covariates: Covariates | None = None,
    redshift: float | None = None,
) -> list[Shown]:
    """Return what `labelled` does, or refuse fits that are not against the same x.

    A fit with a redshift among its covariates is taken at the published relations' `redshift`.
    """
    first, *others = (
        _at_redshift(each, redshift) for each in labelled(fits, colors, groups, covariates)
    )
    wanted = marks.x_label(fitted.axis(first.fit))
    for each in others:
        if marks.x_label(fitted.axis(each.fit)) != wanted:
            raise InputError(
                f"{first.label} is fitted against {fitted.axis(first.fit)} and {each.label} "
                f"against {fitted.axis(each.fit)}, so they cannot share a panel."
            )
    return [first, *others]


def shared_variables(fits: Sequence[Shown], chosen: Sequence[str] | None) -> list[str]:
    """Return the variables to draw: the chosen ones, or those that all the fits have."""
    names = [fitted.model_of(each.fit).names for each in fits]
    known = list(dict.fromkeys(name for each in names for name in each))
    if chosen is None:
        chosen = [name for name in known if all(name in each for each in names)]
    variables = [chosen] if isinstance(chosen, str) else list(chosen)
    if not variables:
        raise InputError(f"There is no variable to draw. Choose among {', '.join(known)}.")
    for variable in variables:
        marks.position(variable, known)
        _check_units(
            [each for each, own in zip(fits, names, strict=True) if variable in own], variable
        )
    return variables


def _check_units(fits: Sequence[Shown], variable: str) -> None:
    """Refuse fits that have a variable on different scales, or in different known units."""
    first, *others = fits
    for each in others:
        units = [fitted.units(one.fit)[variable] for one in (first, each)]
        scales = [fitted.scales(one.fit)[variable].name for one in (first, each)]
        if scales[0] != scales[1]:
            difference = f"on a {scales[0]} scale, and {each.label} on a {scales[1]} one"
        elif all(units) and fitted.conversion(*units) != 1:
            difference = f"in {units[0]}, and {each.label} in {units[1]}"
        else:
            continue
        raise InputError(
            f"{first.label} has {variable} {difference}, so they cannot share a panel."
        )
