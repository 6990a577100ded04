"""Fit three published regressions, and print our values beside the published ones.

python scripts/reproductions/reproduce_regressions.py DATA --linmix path/to/linmix --out figures
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from _regressions import Points, fundamental_plane, kennicutt_schmidt, m_sigma, some
from scipy.optimize import minimize

import sfpymc as sf
from sfpymc.plots import regression

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from linmix_peer import linmix_draws, load_linmix

LIKE_LINMIX = {"heavy_tails": False, "changing_scatter": False}


def show(title: str, points: Points, **settings: Any) -> sf.Fit:
    """Fit and print one regression."""
    fit = sf.regress(**points, seed=1, **settings)
    limits = [np.count_nonzero(points.get(name, False)) for name in ("x_upper", "y_upper")]
    print(f"\n{title}: {len(points['y']):,} points, {limits[0]} limits in x and {limits[1]} in y")
    print(fit, flush=True)
    return fit


def black_holes(data: Path, linmix: Path | None) -> sf.Fit:
    """Fit the M–σ relation, beside linmix."""
    print("Published (van den Bosch 2016): slope 5.35, intercept 8.31, scatter about 0.49")
    points = m_sigma(data)
    fit = show("M–σ, by default", points)
    print(fit.candidates.round(2).to_string(index=False))
    alike = show("M–σ, with linmix's model", points, **LIKE_LINMIX)
    if linmix:
        theirs = linmix_draws(load_linmix(linmix), points, steps=10_000, chains=4)
        for name, draws in theirs.items():
            ours = alike.posterior[name].values
            print(
                f"linmix's {name}: {np.median(draws):.3f} ± {draws.std():.3f}. Ours differs by "
                f"{(np.median(ours) - np.median(draws)) / draws.std():+.2f} of that, and is "
                f"{ours.std() / draws.std():.2f} times as wide."
            )
    sharp = np.where(points["y_upper"], 0.0, points["y_error"])
    print(show("M–σ, with sharp limits", points | {"y_error": sharp}).candidates.round(2))
    show("M–σ, with limits taken as values", points | {"y_upper": False}, **LIKE_LINMIX)
    return fit


def star_formation(data: Path) -> sf.Fit:
    """Fit the Kennicutt–Schmidt law."""
    print("\nPublished (de los Reyes and Kennicutt 2019): slope 1.41 ± 0.07, for spirals alone")
    points = kennicutt_schmidt(data, with_atomic=True)
    fit = show("ΣSFR on Σgas", points, inverse=True, orthogonal=True)
    show("ΣSFR on Σgas, where H2 is detected", some(points, ~points["x_upper"]))
    show("ΣSFR on ΣH2", kennicutt_schmidt(data, with_atomic=False))
    return fit


def even_along_plane(points: Points, weights: np.ndarray) -> np.ndarray:
    """Return the likeliest slopes if the true values are spread evenly along the plane.

    That is the model of hyperfit (Robotham and Obreschkow 2015). It shows how much of our
    difference from the published slopes comes from fitting the true values' distribution.
    """
    values = np.column_stack([points["x"], points["y"]])
    errors = np.column_stack([points["x_error"], points["y_error"]])
    covariances = points["error_correlation"] * points["x_error"] * points["y_error"][:, None]

    def loss(parameters: np.ndarray) -> float:
        *slopes, height, scatter = parameters
        normal = np.append(slopes, -1.0)
        variance = scatter**2 + errors**2 @ normal**2 - 2 * covariances @ slopes
        offsets = (values - values.mean(axis=0)) @ normal + height
        each = np.log(variance / (normal @ normal)) + offsets**2 / variance
        return np.average(each, weights=weights)

    return minimize(loss, [-1.0, 1.0, 0.0, 0.1]).x[:-2]


def plane(data: Path) -> sf.Fit:
    """Fit the fundamental plane."""
    print("\nPublished (hyperfit; orthogonal, weighted): slopes -0.856 ± 0.005, 1.507 ± 0.012")
    points, weights = fundamental_plane(data)
    show("Fundamental plane, unweighted", points, orthogonal=True, **LIKE_LINMIX)
    fit = show("The same, weighted", points, weights=weights, orthogonal=True, **LIKE_LINMIX)
    for name, each in {"unweighted": np.ones(len(weights)), "weighted": weights}.items():
        print(f"Even along the plane, {name}: {even_along_plane(points, each).round(3)}")
    return fit


def main() -> None:
    """Run the three fits."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder of real catalogues")
    parser.add_argument("--linmix", type=Path, help="the folder that holds linmix.py")
    parser.add_argument("--out", type=Path, help="a folder for the figures")
    options = parser.parse_args()
    fits = {
        "m-sigma": black_holes(options.data, options.linmix),
        "kennicutt-schmidt": star_formation(options.data),
        "fundamental-plane": plane(options.data),
    }
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        for name, fit in fits.items():
            regression.line(fit).savefig(options.out / f"{name}.png", dpi=130)


if __name__ == "__main__":
    main()
