"""Offsets between the scales of several surveys in one fit."""

from typing import Any

from sfpymc.catalog import Catalog
from sfpymc.model.parameters import Labels, Parameter, normal
from sfpymc.model.predictors import Predictors
from sfpymc.model.terms import Term, Values

OFFSET = "calibration_offset"

type Widths = tuple[tuple[str, str, float], ...]  # a survey, a variable, and its prior's width


class Calibration(Term):
    """A survey's measurements of a variable are too high by so many dex, or by so many units.

    That is an error of measurement, so it leaves the true population as it is: see `offsets`.
    """

    widths: Widths

    def parameters(self) -> list[Parameter]:
        priors = {f"{survey},{name}": normal(0, width) for survey, name, width in self.widths}
        return [Parameter(OFFSET, priors, ("survey", "observable"))]

    def labels(self, catalog: Catalog | None) -> Labels:
        return {"survey": tuple(dict.fromkeys(survey for survey, _, _ in self.widths))}

    def expression(self, values: Values, galaxies: Predictors, math: Any) -> Values:
        return {}


def widths_of(catalog: Catalog, variables: tuple[str, ...]) -> Widths:
    """Return the offsets that a catalogue asks to have fitted for some of its variables."""
    if catalog.surveys is None:
        return ()
    return tuple(
        (survey, name, float(width))
        for survey, row in zip(catalog.surveys.names, catalog.surveys.calibration, strict=True)
        for name, width in zip(catalog.variables, row, strict=True)
        if width > 0 and name in variables
    )


def offsets(parameters: Values, galaxies: Predictors) -> Any:
    """Return what their surveys add to the galaxies' (..., galaxy, variable) peaks, or None."""
    if galaxies.surveys is None or OFFSET not in parameters:
        return None
    return (galaxies.surveys[..., None] * parameters[OFFSET][..., None, :, :]).sum(axis=-2)
