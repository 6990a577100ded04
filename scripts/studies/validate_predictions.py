"""Check mocks and predictions: on synthetic galaxies, and on Feldmann's (2020) table.

    python scripts/studies/validate_predictions.py feldmann2020.csv
    python scripts/studies/validate_predictions.py feldmann2020.csv --cross-validate results/folds

The first uses the shipped fit. The second fits the representative sample five times, without a
fifth of it each time, and predicts the H2 of those galaxies from their mass, SFR and HI.
Fits that the folder already holds are reused.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import sfpymc as sf
from sfpymc import analysis
from sfpymc.catalog import Kind

FOLDS = 5


def calibration(fit: sf.Fit, size: int = 20_000) -> pd.DataFrame:
    """Probability integral transforms of mock galaxies' true values, randomised at zero."""
    rng = np.random.default_rng(0)
    rows = []
    for independent in (True, False):
        made = analysis.mock(fit, size, independent_errors=independent, seed=1)
        found = analysis.predict(fit, made.apparent)
        for name in made.apparent.variables:
            true = made.true[name].to_numpy()
            u = found.cdf(name, true) * np.where(true == 0, rng.random(size), 1)
            test = stats.kstest(u, "uniform")
            inside = abs(2 * u - 1)
            errors = "independent" if independent else "realistic"
            rows.append((errors, name, *test[:2], np.mean(inside < 0.68), np.mean(inside < 0.95)))
    return pd.DataFrame(rows, columns=["errors", "variable", "KS", "p", "in 68%", "in 95%"])


def held_out(fit: sf.Fit, train: sf.Catalog, test: sf.Catalog) -> pd.DataFrame:
    """Predict the hidden H2 entries of `test`, by the fit and by least squares on `train`."""
    test = test.subset(test.measurements.kind[:, 2] != Kind.MISSING)
    found = analysis.predict(fit, test, hide="MH2", draws=200)
    h2 = test.measurements[:, 2]

    def design(catalog: sf.Catalog) -> np.ndarray:
        data = catalog.measurements
        sfr = np.where(
            (data.kind[:, 0] == Kind.DETECTED) & (data.value[:, 0] > 0), data.value[:, 0], np.nan
        )
        return np.column_stack([np.ones(len(catalog)), catalog.lg_mass, np.log10(sfr)])

    x = design(train)
    y = np.log10(train.measurements.value[:, 2])
    rows = (train.measurements.kind[:, 2] == Kind.DETECTED) & np.isfinite(x).all(axis=1)
    columns = {
        "limit": h2.kind == Kind.UPPER_LIMIT,
        "lg_value": np.log10(h2.value),
        "below": 1 - found.detection_probability("MH2", h2.value, sigma=h2.value / h2.error),
        "sfpymc": np.log10(found.quantile("MH2", (1 + found.zero[:, 2].clip(0, 1 - 1e-9)) / 2)),
        "least squares": design(test) @ np.linalg.lstsq(x[rows], y[rows])[0],
    }
    return pd.DataFrame(columns)


def score(table: pd.DataFrame) -> None:
    """Print the coverage, and the errors of both predictions."""
    print(f"{len(table)} H2 entries, {table.limit.sum()} of them limits")
    for level in (0.68, 0.95):
        # A limit's transform is uniform below its own: count the share of that in the interval.
        low = (1 - level) / 2
        high = (1 + level) / 2
        share = (table.below.clip(low, high) - low) / table.below.clip(lower=1e-12)
        covered = np.where(table.limit, share, table.below.between(low, high))
        print(
            f"coverage of the {level:.0%} interval: {covered.mean():.3f} ± {stats.sem(covered):.3f}"
        )
    both = table.dropna()
    found = both[~both.limit]
    limits = both[both.limit]
    print(f"with a measured SFR: {len(found)} detections and {len(limits)} limits")
    for name in ("sfpymc", "least squares"):
        miss = found[name] - found.lg_value
        print(
            f"{name}: rms {np.sqrt((miss**2).mean()):.3f} dex and bias {miss.mean():+.3f} on "
            f"detections; above {(limits[name] > limits.lg_value).mean():.0%} of the limits"
        )


def cross_validate(catalog: sf.Catalog, folder: Path, folds: int) -> pd.DataFrame:
    """Return the held-out predictions of the first so many folds."""
    fold = np.random.default_rng(0).permutation(len(catalog)) % FOLDS
    tables = []
    for i in range(folds):
        train = catalog.subset(fold != i)
        path = folder / f"fold-{i + 1}.nc"
        if not path.exists():
            sf.fit(train, "feldmann2020", seed=1).save(path)
        fit = sf.load(path)
        print(f"fold {i + 1}: {fit.verdict}", flush=True)
        tables.append(held_out(fit, train, catalog.subset(fold == i)))
    return pd.concat(tables, ignore_index=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--cross-validate", type=Path, metavar="FOLDER")
    parser.add_argument(
        "--folds", type=int, default=FOLDS, choices=range(1, FOLDS + 1), help="stop after so many"
    )
    options = parser.parse_args()
    catalog = sf.read_catalog(
        options.table, mass_range=(9, 11), select={"in_C18": True}, errors="as-quoted"
    )
    if options.cross_validate:
        score(cross_validate(catalog, options.cross_validate, options.folds))
        return
    fit = analysis.shipped_fit()
    print(
        "Calibration on synthetic galaxies",
        calibration(fit).round(3).to_string(index=False),
        sep="\n",
    )
    check = analysis.predictive_check(fit, catalog, replicates=400)
    print(
        f"\nThe catalogue beside its mocks: {check!r}",
        check.bins.round(2).to_string(index=False),
        sep="\n",
    )
    mock = analysis.mock(fit, 100_000, seed=1).apparent
    for name, source in (("data", catalog), ("mock", mock)):
        print(f"apparent H2 slope, {name}: {analysis.apparent_depletion(fit, source).slope:.2f}")
    print("\nH2 hidden, but with the fit to all galaxies (not cross-validated)")
    score(held_out(fit, catalog, catalog))


if __name__ == "__main__":
    main()
