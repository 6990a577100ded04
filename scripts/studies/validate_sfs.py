"""Check `SFSFinder` on mocks and, given the folder of real catalogues, on those.

python scripts/studies/validate_sfs.py [DATA_FOLDER] [--mocks 100]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.mixture import GaussianMixture

from sfpymc import sfs


def real_samples(folder: Path) -> dict[str, sfs.Sample]:
    return {
        "EAGLE": sfs.read_sample(folder / "eagle_centrals.csv", mass="Mstar", sfr="SFR"),
        "TNG100": sfs.read_sample(
            folder / "tng100_centrals_minE9.csv",
            mass="SubhaloMassStellar",
            sfr="SubhaloSFR",
            units=sfs.Units(mass_scale=1e10 / 0.6774),
        ),
        "SDSS": sfs.read_sample(
            folder / "tinker_SDSS_centrals_M9.7.dat",
            mass="ms",
            sfr="sfr",
            units=sfs.Units(log_sfr=True, specific=True),
            missing=[-99],
        ),
    }


def against_scikit_learn(analysis: sfs.Analysis) -> pd.DataFrame:
    """Return our log-likelihood minus scikit-learn's, both evaluated on the galaxies."""
    finder = analysis.finder
    sample = analysis.sample
    rows = []
    for number, mixtures in finder.mixtures_.items():
        inside = (np.floor(sample.lg_mass / 0.2 + 1e-9) == number) & (sample.lg_sfr >= -4)
        values = (sample.lg_sfr - sample.lg_mass)[inside, None]
        for k, ours in enumerate(mixtures, start=1):
            peer = GaussianMixture(k, tol=1e-8, max_iter=20_000, n_init=2, random_state=0)
            peer.fit(values)
            gain = np.log(ours.densities(values).sum(axis=1)).sum() - peer.score(values) * len(
                values
            )
            rows.append((gain, np.sqrt(peer.covariances_.min()) < finder.min_width))
    return pd.DataFrame(rows, columns=["gain", "collapsed"])


def check_real(folder: Path) -> None:
    comparison = sfs.compare(real_samples(folder))
    print(comparison)
    for name, analysis in comparison.analyses.items():
        data = analysis.sample.lg_mass, analysis.sample.lg_sfr
        slopes = [sfs.SFSFinder(random_state=seed).fit(*data).slope_ for seed in range(10)]
        fits = against_scikit_learn(analysis)
        gain = fits["gain"][~fits["collapsed"]]
        print(
            f"{name}: {analysis.census()}\n"
            f"  the slope moves by {np.ptp(slopes):.1e} over ten seeds\n"
            f"  ln L minus scikit-learn's in {len(gain)} fits: least {gain.min():.1e}, "
            f"greatest {gain.max():.1f}, above 0.1 in {(gain > 0.1).sum()}\n"
            f"  where scikit-learn collapsed: {fits['gain'][fits['collapsed']].round(1).tolist()}"
        )


def check_mocks(count: int, n: int, *, weighted: bool) -> None:
    """Print the bias and the coverage over mocks whose truth is drawn at random."""
    rng = np.random.default_rng(n)
    rows = []
    for _ in range(count):
        truth = dict(
            slope=rng.uniform(0.6, 1.1),
            intercept=rng.uniform(0, 0.6),
            width=rng.uniform(0.15, 0.35),
        )
        mock = sfs.mock_sequence(n, **truth, seed=rng)
        # As in a flux-limited survey, galaxies with little star formation are seen less often.
        chance = np.where(mock["quiescent"] & weighted, 0.3, 1.0)
        seen = rng.random(n) < chance
        lg_mass, lg_sfr = sfs.Units().to_logs(mock["Mstar"][seen], mock["SFR"][seen])
        finder = sfs.SFSFinder(random_state=rng).fit(lg_mass, lg_sfr, 1 / chance[seen])
        fit = finder.summary_.set_index("quantity").loc[list(truth)]
        rows.append(fit.assign(miss=fit["median"] - pd.Series(truth)))
    fits = pd.concat(rows).eval("in_1sd = abs(miss) < sd").eval("in_2sd = abs(miss) < 2 * sd")
    table = fits.groupby(level=0, sort=False).agg(
        bias=("miss", "mean"),
        scatter=("miss", "std"),
        error=("sd", "mean"),
        in_1sd=("in_1sd", "mean"),
        in_2sd=("in_2sd", "mean"),
    )
    print(f"\n{count} synthetic catalogues of {n:,} galaxies{', weighted' if weighted else ''}")
    print(table.round(4).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the folder of real catalogues")
    parser.add_argument("--mocks", type=int, default=100, help="mocks of each kind")
    args = parser.parse_args()
    if args.data:
        check_real(args.data)
    for n, weighted in [(5000, False), (50_000, False), (20_000, True)] if args.mocks else []:
        check_mocks(args.mocks, n, weighted=weighted)


if __name__ == "__main__":
    main()
