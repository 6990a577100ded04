import numpy as np
import pandas as pd
import pytest

from sfpymc import InputError
from sfpymc.sfs import SFSFinder, Sky, Units, find_groups, read_sample

SDSS = dict(mass="ms", sfr="sfr", units=Units(log_sfr=True, specific=True))


def fit(sample, **settings):
    return SFSFinder(**settings).fit(sample.lg_mass, sample.lg_sfr)


@pytest.fixture(scope="module")
def samples(data_dir):
    return {
        "EAGLE": read_sample(data_dir / "eagle_centrals.csv", mass="Mstar", sfr="SFR"),
        "SDSS": read_sample(data_dir / "tinker_SDSS_centrals_M9.7.dat", **SDSS, missing=[-99]),
    }


def test_eagle_matches_the_papers_table_1(samples):
    finder = fit(samples["EAGLE"])
    assert (finder.slope_, finder.intercept_) == pytest.approx((0.91, 0.23), abs=0.04)
    assert finder.width_ == pytest.approx(0.26, abs=0.05)


@pytest.mark.parametrize("name", ["EAGLE", "SDSS"])
def test_the_seed_moves_the_slope_by_less_than_its_error(samples, name):
    slopes = [fit(samples[name], random_state=s, n_bootstrap=0).slope_ for s in range(10)]
    assert np.ptp(slopes) < fit(samples[name]).draws_["slope"].std()


def test_the_sdss_marker_is_refused_until_it_is_explained(data_dir, samples):
    with pytest.raises(InputError, match=r"row \d+.*'sfr': -99.*--missing"):
        read_sample(data_dir / "tinker_SDSS_centrals_M9.7.dat", **SDSS)
    assert fit(samples["SDSS"], n_bootstrap=0).n_missing_ == 3


def test_tng_zeros_are_counted(data_dir):
    columns = dict(mass="SubhaloMassStellar", sfr="SubhaloSFR")
    units = Units(mass_scale=1e10 / 0.6774)
    finder = fit(read_sample(data_dir / "tng100_centrals_minE9.csv", **columns, units=units))
    assert finder.n_zero_ == finder.bins_["n_unmeasurable"].sum() == 723
    assert finder.bins_["n"].sum() == 10_270


def test_eco_centrals_agree_with_the_surveys_own(data_dir):
    eco = pd.read_csv(data_dir / "ECO_DR1_withradec.csv")
    extent = dict(is_cz=True, area=4811, depth=(2530, 7470))
    sky = Sky(eco["RADEG"], eco["DEDEG"], redshift=eco["CZ"], **extent)
    ours, theirs = find_groups(eco["LOGMSTAR"], sky).galaxies["central"], eco["FC"] == 1
    assert theirs[ours].mean() > 0.84
    assert ours[theirs].mean() > 0.85
