"""Published relations in a panel, each beside the statistic of the fit that it measures."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from sfpymc import analysis
from sfpymc._errors import InputError
from sfpymc._types import Bools, Floats
from sfpymc.analysis import fitted
from sfpymc.analysis.overlays import Overlay
from sfpymc.analysis.published import NEARBY, Names, PublishedRelation, published_relations
from sfpymc.inference.result import Fit
from sfpymc.plots import marks
from sfpymc.plots.marks import Pen
from sfpymc.plots.sample import Sample
from sfpymc.plots.style import literal

_MARKERS = "os^v<Dph*"
_QUANTITIES = {
    "sfr": "an SFR",
    "atomic": "an HI mass",
    "molecular": "an H2 mass",
    "depletion": "a depletion time",
}


def _listed(published: Names, redshift: float | None) -> list[PublishedRelation]:
    """Return some relations, or refuse a redshift that is given without any."""
    relations = list(published_relations(published))
    if redshift is not None and not relations:
        raise InputError("The redshift is that of the published relations, and none is given.")
    return relations


def overlays(
    sample: Sample, published: Names, redshift: float | None, **options: Any
) -> list[Overlay]:
    """Return each relation with the statistic of the sample that matches it."""
    relations = _listed(published, redshift)
    options |= {"redshift": redshift, "draws": sample.draws, **sample.where}
    return [analysis.overlay(sample.fit, each, **options) for each in relations]


def against_mass(
    pen: Pen,
    sample: Sample,
    variable: str,
    found: Sequence[Overlay],
    *,
    drawn: Collection[str],
    main_only: bool = False,
) -> None:
    """Draw relations, and the sample's matching statistics unless they are among those `drawn`."""
    low, high = sample.x_range()
    added = set()
    for overlay in found:
        relation = overlay.relation
        if overlay.against != "lg_mass" or overlay.variable != variable:
            given = overlay.variable if overlay.against == "lg_mass" else "a depletion time"
            raise InputError(f"{relation.label} gives {given}, so it has no place by {variable}.")
        inside = (overlay.x >= low) & (overlay.x <= high)
        if not inside.any():
            continue
        is_same_population = relation.matches == "peak" or relation.main_only == main_only
        is_drawn = relation.matches in drawn and is_same_population
        if not is_drawn and overlay.statistic not in added:
            added.add(overlay.statistic)
            style = marks.STATISTIC_STYLES[relation.matches]
            if relation.matches in drawn:  # but for other galaxies
                style = {"ls": (0, (6, 1, 1, 1, 1, 1))}
            pen.band(overlay.x[inside], overlay.fitted[:, inside], overlay.statistic, **style)
        draw_relation(pen, overlay, inside, beside=overlay.statistic)


def draw_relation(pen: Pen, overlay: Overlay, inside: Bools, *, beside: str) -> None:
    """Draw a relation in black, once for all the fits that share the panel."""
    relation = overlay.relation
    redshift = f" at z = {overlay.redshift:g}" if overlay.redshift > NEARBY else ""
    label = f"{literal(relation.label)}{redshift}, cf. {beside}"
    points = np.column_stack([overlay.x, overlay.published])[inside]
    is_table = bool(relation.masses)
    known = list(analysis.PUBLISHED)
    place = known.index(relation.name) if relation.name in known else -1
    marker = _MARKERS[place % len(_MARKERS)]
    style: dict[str, Any] = {"ls": "" if is_table else "-", "lw": 0.9, "zorder": 4}
    style |= {"marker": marker, "ms": 4, "mew": 0.8, "mfc": "white"}
    if overlay.against == "offset":  # Offsets are from each fit's own sequence.
        x, y = points.T
        pen.plot(x, y, label, color=pen.data_colour("black"), markevery=[0, len(x) - 1], **style)
        return
    for line in list(pen.ax.lines):
        if line.get_label() == label:
            points = _joined(np.asarray(line.get_xydata()), points)
            line.remove()
    # Each relation has its markers at other places, so that they do not hide one another.
    spacing = max(len(points) // 3, 1)
    marked = None if is_table else (2 * place % spacing, spacing)
    pen.ax.plot(*points.T, color="black", markevery=marked, label=label, **style)


def _joined(first: Floats, second: Floats) -> Floats:
    """Return the (point, 2) points of two stretches of one curve, in order."""
    return np.unique(np.vstack([first, second]), axis=0)


def by_variable(
    fits: Sequence[Fit], published: Names, redshift: float | None, variables: Sequence[str]
) -> dict[str, list[PublishedRelation]]:
    """Sort relations by the variable that they give, and refuse one that has no panel."""
    roles = {role: name for fit in fits for role, name in fitted.model_of(fit).roles.items()}
    places: dict[str, list[PublishedRelation]] = {name: [] for name in variables}
    for relation in _listed(published, redshift):
        if roles.get(relation.quantity) not in places:
            raise InputError(
                f"{relation.label} gives {_QUANTITIES[relation.quantity]}, and the panels are of "
                f"{', '.join(variables)}. Leave it out, or draw another figure."
            )
        places[roles[relation.quantity]].append(relation)
    return places
