"""How far the likelihood of many variables is from an independent integral.

    python scripts/studies/propagation_accuracy.py [--size 40]

The galaxies are synthetic, with one correlation between all variables. Given a common factor they
are then independent, so `tests/reference.py` can integrate them with plain quadrature.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from sfpymc.likelihood import log_likelihood
from sfpymc.likelihood.population import flattened
from sfpymc.likelihood.quadrature.checking import improve
from sfpymc.likelihood.quadrature.integral import converge
from sfpymc.likelihood.quadrature.rules import default_rule

TESTS = Path(__file__).parents[2] / "tests"
sys.path += [str(TESTS), str(TESTS / "likelihood")]
import reference  # noqa: E402
from test_many import sequence, with_limits  # noqa: E402

# The variables, their correlation, each galaxy's limits, and by how many peaks one value is raised.
CASES = [(4, 0.97, 3, 0), (6, 0.6, 3, 0), (6, 0.97, 6, 0), (6, 0.8, 3, 60)]
CASES += [(8, 0.97, 8, 0), (12, 0.97, 8, 0), (12, 0.6, 8, 60)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=40)
    size = parser.parse_args().size
    rows = {}
    for d, r, limits, outlier in CASES:
        galaxies = sequence(d, r)
        survey = with_limits(np.random.default_rng(1), galaxies, size, limits, outlier=outlier)
        flat = flattened(galaxies, (size, d))
        exact = reference.log_likelihood(survey, **vars(galaxies))
        found = {
            "propagation alone": converge(survey, flat, check=False).logp,
            "log_likelihood": log_likelihood(survey, galaxies),
            "a fit's rule": improve(default_rule(survey), survey, [flat]).rule.log_likelihood(flat),
        }
        rows[d, r, limits, outlier] = {name: abs(x - exact).max() for name, x in found.items()}
    table = pd.DataFrame(rows).T.rename_axis(["variables", "correlation", "limits", "outlier"])
    print(f"The largest error in ln L among {size} galaxies:")
    print(table.to_string(float_format="%.4f"))


if __name__ == "__main__":
    main()
