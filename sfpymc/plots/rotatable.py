"""The star-forming plane as a canvas that the reader can turn, with no library behind it."""

from importlib import resources

import numpy as np
from contourpy import contour_generator
from jinja2.utils import htmlsafe_json_dumps
from matplotlib import colormaps
from matplotlib.colors import Normalize, to_hex

from sfpymc import analysis
from sfpymc.analysis import fitted
from sfpymc.analysis.gas.planes import Isosurfaces, plane_indices, plane_variables
from sfpymc.catalog import Kind
from sfpymc.inference.result import Fit
from sfpymc.plots import marks
from sfpymc.plots.page import TrustedMarkup

_MARKUP = """<p><button data-tilt="0">Face-on</button> <button data-tilt="90">Edge-on</button></p>
<canvas id="plane" width="1400" height="1000" tabindex="0" role="img"
 aria-label="The star-forming plane. Drag it, or use the arrow keys."
 style="width: 100%; max-width: 700px; border: 1px solid #d8dde4; cursor: grab; touch-action: none">
</canvas>
<script type="application/json" id="plane-data">{data}</script>
<script>{script}</script>"""


def rotatable_plane(fit: Fit, surfaces: Isosurfaces) -> TrustedMarkup:
    """Return the isosurfaces as wire frames, with the galaxies detected in all three."""
    points = np.empty((0, 3))
    colours = []
    if (catalog := fit.catalog) is not None:
        indices = plane_indices(fit)
        positions = analysis.offsets(fit, catalog)[:, indices] @ surfaces.axes.T
        is_detected = catalog.measurements.kind[:, indices] == Kind.DETECTED
        rows = marks.thinned((is_detected & np.isfinite(positions)).all(axis=1))
        shades = colormaps["viridis"](Normalize(*fitted.mass_range(fit))(catalog.lg_mass[rows]))
        points = positions[rows]
        colours = [to_hex(shade) for shade in shades]
    data = {
        "names": plane_variables(fit),
        "axes": (1.3 * surfaces.axes.T).round(3).tolist(),
        "centre": [float(axis.mean()) for axis in surfaces.grid],
        "radius": max(0.6 * float(np.ptp(surfaces.grid[0])), 2.0),
        "surfaces": [_rings(surfaces, level) for level in surfaces.levels],
        "points": points.round(2).tolist(),
        "colours": colours,
    }
    script = (resources.files("sfpymc.plots") / "plane.js").read_text(encoding="utf-8")
    return TrustedMarkup(
        _MARKUP.format(data=htmlsafe_json_dumps(data, separators=(",", ":")), script=script)
    )


def _rings(surfaces: Isosurfaces, level: float) -> list[list]:
    """Sections of a surface across the long and the middle axes, as lists of 3-D points."""
    rings = []
    for axis in (0, 1):
        first, second = (grid for k, grid in enumerate(surfaces.grid) if k != axis)
        for i in range(0, len(surfaces.grid[axis]), 3):
            section = contour_generator(first, second, surfaces.log_density.take(i, axis).T)
            for line in section.lines(level):
                ring = np.insert(np.asarray(line), axis, surfaces.grid[axis][i], axis=1)
                rings.append(ring.round(3).tolist())
    return rings
