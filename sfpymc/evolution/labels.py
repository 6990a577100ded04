"""Choosing tracks: the labels s whose galaxies reach given stellar masses."""

import numpy as np

from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.evolution.equation import Equation
from sfpymc.evolution.histories import History
from sfpymc.evolution.relations import Relations

_LG_S = np.arange(5, 16.01, 0.125)


def spanning_labels(
    history: History, relations: Relations, *, time: Floats, span: tuple[float, float], step: float
) -> Floats:
    """Return labels (track, draw) whose tracks cover `span` in lg M* at every time.

    The tracks end about `step` dex apart, and a track ends at about the same mass in every draw,
    so that its band says how a galaxy of that mass came to be.
    """
    equation = Equation(history, relations, s=10**_LG_S, time=np.unique(time[[0, -1]]))
    mass = equation.masses(tolerance=1e-3)
    first, last = np.log10(np.maximum(mass[[0, -1]], 1.0)).transpose(0, 2, 1)
    rising = (np.diff(last) > -0.01).all()
    if not (rising and (last[:, 0] < span[0]).all() and (first[:, -1] > span[1]).all()):
        raise InputError(
            f"Labels s from 1e5 to 1e16 do not give stellar masses that rise through lg M* = "
            f"{span[0]:g} to {span[1]:g} at every redshift. Check the depletion law and the gas "
            "masses' unit, or give the labels: s=[...] in Python."
        )
    top = max(np.interp(span[1], early, late) for early, late in zip(first, last, strict=True))
    ends = step * np.arange(np.floor(span[0] / step), np.ceil(top / step) + 1)
    return 10 ** np.column_stack([np.interp(ends, late, _LG_S) for late in last])
