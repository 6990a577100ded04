"""Several fits in one figure: their labels and colours, and whether they can share an axis."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.typing import ColorType

from sfpymc._errors import InputError
from sfpymc.analysis import fitted
from sfpymc.inference.result import Fit
from sfpymc.plots import marks
from sfpymc.plots.style import palette

type Fits = Fit | Mapping[str, Fit]


class Shown(NamedTuple):
    """A fit, with the label and the colour that it has in every panel."""

    fit: Fit
    label: str | None
    colour: ColorType | None

    @property
    def look(self) -> dict[str, Any]:
        """The arguments that give a panel this label and colour."""
        return {"label": self.label, "color": self.colour}


def labelled(fits: Fits, colors: Sequence[ColorType] | None) -> list[Shown]:
    """Give each fit its label and a colour of its own. A lone fit needs neither."""
    if isinstance(fits, Fit):
        pairs: list[tuple[str | None, Fit]] = [(None, fits)]
    elif isinstance(fits, Mapping) and fits:
        pairs = [(str(label), fit) for label, fit in fits.items()]
    else:
        raise InputError(
            'Give a fit, or several by their labels: {"xGASS": first, "mine": second}.'
        )
    if colors is None:
        colours: Sequence[Any] = [None] if isinstance(fits, Fit) else palette(len(pairs))
    elif isinstance(colors, str) or len(colors) != len(pairs):
        raise InputError(f"Give colors as a list with one for each fit, so {len(pairs)} in all.")
    else:
        colours = colors
    return [Shown(fit, label, colour) for (label, fit), colour in zip(pairs, colours, strict=True)]


def on_one_axis(fits: Fits, colors: Sequence[ColorType] | None) -> list[Shown]:
    """Return the `labelled` fits, or refuse them if they are not against the same x."""
    first, *others = labelled(fits, colors)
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
