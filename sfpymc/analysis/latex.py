"""A summary as a LaTeX table."""

import numpy as np
import pandas as pd

HEADING = r"Quantity & Median and 68\% & 95\% interval \\"
_TEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\n": " ",
}


def latex_table(table: pd.DataFrame) -> str:
    """Return a summary as a LaTeX `tabular` of medians with their 68% and 95% intervals."""
    lines = [
        r"\begin{tabular}{lrr}",
        r"\hline",
        HEADING,
        r"\hline",
    ]
    for row in table.itertuples():
        name = "".join(_TEX.get(c, c) for c in row.quantity)
        spread = (row.q84 - row.q16) / 2
        places = int(np.clip(1 - np.floor(np.log10(spread)), 0, 8)) if 0 < spread < np.inf else 3
        numbers = (row.median, row.q84 - row.median, row.median - row.q16, row.q025, row.q975)
        median, up, down, low, high = (f"{x:.{places}f}" for x in numbers)
        lines.append(f"{{{name}}} & ${median}^{{+{up}}}_{{-{down}}}$ & ${low}$ to ${high}$ \\\\")
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])
