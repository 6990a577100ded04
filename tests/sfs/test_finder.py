import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from sfpymc import InputError
from sfpymc.sfs import Sample, SFSFinder, Units, compare, mock_sequence


def logs(mock):
    return Units().to_logs(mock["Mstar"], mock["SFR"])


@pytest.fixture(scope="module")
def mock():
    return mock_sequence(8000, seed=1)


@pytest.fixture(scope="module")
def finder(mock):
    return SFSFinder(volume=1e5).fit(*logs(mock))


@pytest.mark.parametrize("seed", range(5))
def test_a_random_truth_is_recovered_within_its_errors(seed):
    rng = np.random.default_rng(seed)
    truth = dict(
        slope=rng.uniform(0.5, 1.2), intercept=rng.uniform(0, 1), width=rng.uniform(0.1, 0.3)
    )
    fit = SFSFinder().fit(*logs(mock_sequence(10_000, **truth, seed=rng))).summary_[:3]
    assert list(fit["quantity"]) == list(truth)
    assert (abs(fit["median"] - list(truth.values())) < 3 * fit["sd"]).all()
    assert (fit["sd"] < 0.02).all()


def test_every_galaxy_is_counted(mock, finder):
    bins = finder.bins_
    assert bins["n"].sum() == len(mock)
    assert finder.n_zero_ == (mock["SFR"] == 0).sum() > 0
    assert finder.n_unmeasurable_ == (mock["SFR"] < 1e-4).sum()
    shares = bins[["f_sfs", "f_low", "f_intermediate", "f_high", "f_unmeasurable"]].dropna()
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert finder.quiescent_fraction_ == pytest.approx(mock["quiescent"].mean(), abs=0.01)


def test_the_sfr_density_and_the_cut_median_are_the_plain_ones(mock, finder):
    density = finder.summary_.set_index("quantity").loc["lg_sfr_density"]
    assert density["median"] == pytest.approx(np.log10(mock["SFR"].sum() / 1e5))
    error = mock["SFR"].sem() / mock["SFR"].mean() / np.log(10)
    assert density["sd"] == pytest.approx(error, rel=0.25)
    inside = mock[mock["Mstar"].between(1e10, 10**10.2) & (mock["SFR"] / mock["Mstar"] > 1e-11)]
    median = np.log10(inside["SFR"]).median()
    assert finder.bins_.loc[50, "lg_sfr_cut_median"] == pytest.approx(median)


def test_memberships_are_probabilities_that_find_the_quiescent(mock, finder):
    lg_mass, lg_sfr = logs(mock)
    table = finder.classify(lg_mass, lg_sfr)
    line = finder.slope_ * (lg_mass - 10.5) + finder.intercept_
    np.testing.assert_allclose(table["offset"], lg_sfr - line)
    known = table.dropna()
    np.testing.assert_allclose(known.filter(like="p_").sum(axis=1), 1)
    assert ((known["p_sfs"] < 0.5) == mock["quiescent"][known.index]).mean() > 0.98
    odd = finder.classify([12.5, 12.5, np.nan, 9.0], [1.0, -np.inf, 0.0, np.nan])
    np.testing.assert_array_equal(odd["p_unmeasurable"], [np.nan, 1, np.nan, np.nan])


def test_weights_undo_a_selection():
    mock = mock_sequence(40_000, seed=2)
    lg_mass, lg_sfr = logs(mock)
    chance = np.where(lg_sfr > 0.8 * (lg_mass - 10.5) + 0.3, 1.0, 0.3)
    seen = np.random.default_rng(0).random(len(mock)) < chance
    finder = SFSFinder(n_bootstrap=0)
    assert finder.fit(lg_mass[seen], lg_sfr[seen]).intercept_ > 0.38
    finder.fit(lg_mass[seen], lg_sfr[seen], 1 / chance[seen])
    assert finder.intercept_ == pytest.approx(0.3, abs=0.015)


def test_order_missing_rows_and_masks_change_nothing(mock, finder):
    order = np.random.default_rng(0).permutation(len(mock))
    lg_mass, lg_sfr = (values[order] for values in logs(mock))
    masked = np.ma.masked_equal(np.r_[lg_sfr, 0.5, -99], -99)
    other = clone(finder).fit(np.r_[lg_mass, np.nan, 9][:, None], masked)
    assert other.n_missing_ == 2
    pd.testing.assert_frame_equal(other.summary_, finder.summary_, atol=1e-4)


def test_gaps_ties_and_a_quiescent_first_bin_are_survived():
    lg_mass, lg_sfr = logs(mock_sequence(20_000, seed=3))
    lg_sfr = np.where(np.isinf(lg_sfr), lg_mass - 12.5, lg_sfr)
    keep = (lg_mass < 9.4) | (lg_mass > 10)
    dead = np.random.default_rng(0).normal(-3.5, 0.2, 300)
    finder = SFSFinder(n_bootstrap=10)
    finder.fit(np.r_[lg_mass[keep], np.full(300, 8.4)], np.r_[lg_sfr[keep], dead])
    assert finder.bins_.iloc[0][["lg_mass_low", "f_quiescent"]].tolist() == [8.4, 1]
    assert (finder.slope_, finder.intercept_) == pytest.approx((0.8, 0.3), abs=0.02)


def test_a_turnover_is_fitted_or_left_out_by_the_range():
    lg_mass, lg_sfr = logs(mock_sequence(40_000, seed=4))
    lg_sfr = lg_sfr - 0.6 * np.maximum(lg_mass - 10.2, 0)
    bent = SFSFinder(turnover=True, n_bootstrap=10).fit(lg_mass, lg_sfr)
    values = bent.summary_.set_index("quantity")["median"][["slope", "slope_above", "turnover"]]
    np.testing.assert_allclose(values, [0.8, 0.2, 10.2], atol=0.05)
    np.testing.assert_allclose(bent.predict([9.5, 11]), [-0.5, 0.22], atol=0.03)
    below = SFSFinder(mass_range=(8, 10.2), n_bootstrap=0).fit(lg_mass, lg_sfr)
    assert below.slope_ == pytest.approx(0.8, abs=0.015)


@pytest.mark.parametrize("step", [0.018, 0.1])
def test_quantised_sfrs_do_not_drag_the_power_law(step):
    lg_mass, lg_sfr = logs(mock_sequence(20_000, mass_range=(8, 11.2), resolution=step, seed=6))
    finder = SFSFinder(n_bootstrap=0).fit(lg_mass, lg_sfr)
    assert finder.bins_["unresolved"].any()
    assert (finder.slope_, finder.intercept_) == pytest.approx((0.8, 0.3), abs=0.05)
    assert abs(finder.set_params(keep_unresolved=True).fit(lg_mass, lg_sfr).slope_ - 0.8) > 0.05


def test_a_pile_far_below_the_sequence_costs_no_bin(mock):
    lg_mass, lg_sfr = logs(mock)
    finder = SFSFinder(n_bootstrap=0).fit(lg_mass, np.where(mock["quiescent"], -3, lg_sfr))
    assert not finder.bins_["unresolved"].any()
    assert finder.slope_ == pytest.approx(0.8, abs=0.02)


def test_the_resolution_limit_is_where_the_step_matches_the_sequence():
    def analyse(step):
        mock = mock_sequence(10_000, mass_range=(8, 10.6), resolution=step, seed=5)
        samples = {"mock": Sample(*logs(mock), resolution=step)}
        return compare(samples, SFSFinder(n_bootstrap=0)).analyses["mock"].resolution

    assert analyse(0.0002).lg_mass_limit == 8.0
    coarse = analyse(0.1)  # the sequence has this SFR at lg M* = 8.9
    assert 8.4 <= coarse.lg_mass_limit <= 9.4
    assert (coarse.bins["shift"][coarse.bins["lg_mass"] > coarse.lg_mass_limit].abs() < 0.2).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(min_count=5000), "needs two bins"),
        (dict(bin_width=0), "bin_width"),
        (dict(n_bootstrap=10**7), "n_bootstrap"),
        (dict(max_components=2.5), "whole number"),
        (dict(mass_range=(11, 9)), "low to high"),
        (dict(mass_range=(12, 13)), "within the mass range"),
        (dict(turnover=12.0), "each side"),
        (dict(volume=-1), "volume"),
    ],
)
def test_impossible_settings_are_refused(mock, settings, message):
    with pytest.raises(InputError, match=message):
        SFSFinder(**{"n_bootstrap": 0, **settings}).fit(*logs(mock))


def test_bad_arrays_are_refused(mock, finder):
    lg_mass, lg_sfr = logs(mock)
    for arguments, message in [
        ((mock["Mstar"], mock["SFR"]), "takes lg M"),
        ((lg_mass, mock["SFR"]), "linear values"),
        ((lg_mass, lg_sfr[1:]), "7999 SFRs"),
        ((lg_mass, lg_sfr, -np.ones(8000)), r"sample_weight\[0\]"),
        (([], []), "needs two bins"),
    ]:
        with pytest.raises(InputError, match=message):
            SFSFinder().fit(*arguments)
    with pytest.raises(InputError, match="is not lg"):
        finder.predict([1e10])


def test_scikit_learn_conventions():
    estimator_checks.check_no_attributes_set_in_init("SFSFinder", SFSFinder())
    estimator_checks.check_parameters_default_constructible("SFSFinder", SFSFinder())
    with pytest.raises(NotFittedError):
        SFSFinder().predict([10])


def test_pymc_is_not_imported():
    code = "import sys; from sfpymc.sfs import *; sys.exit('pytensor' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
