import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sfpymc import InputError, read_catalog
from sfpymc.catalog import censor, impute_errors, join_xgass, read_table


def test_imputation_recovers_a_power_law():
    rng = np.random.default_rng(1)
    value, mass = np.r_[1, 2, rng.lognormal(size=50)], np.r_[10, 10, rng.uniform(9, 11, 50)]
    truth = 0.1 * value**0.3 * 10 ** (0.2 * (mass - 10))
    error = np.r_[np.nan, 0, truth[2:]]
    assert_allclose(impute_errors(value, error, lg_mass=mass), truth)
    catalog = read_catalog(
        {"lgMstar": mass, "SFR": value, "e_SFR": error}, columns={"SFR": {"impute": True}}
    )
    assert_allclose(catalog.measurements.error[:, 0], truth)
    assert catalog.notes == ("SFR: 2 with errors imputed by regression",)
    with pytest.raises(InputError, match="found 3"):
        impute_errors(value[:5], error[:5], lg_mass=mass[:5])


def test_censoring(survey):
    data = read_catalog(censor(survey, "SFR", sigma=5)).measurements[:, 0]
    assert_allclose(data.value, [1.25, 0.06, 0.9, 0.5, 3.5])
    assert data.kind.tolist() == [1, 2, 2, 2, 1]
    assert survey["SFR_censored"].sum() == 1


def test_the_join_against_the_published_table(data_dir):
    ours = join_xgass(
        data_dir / "xGASS_representative_sample.fits", data_dir / "xCOLDGASS_PubCat.fits"
    ).set_index("ID")
    paper = read_table(data_dir / "feldmann2020.csv").frame.set_index("ID").loc[ours.index]
    assert (len(ours), (~ours["in_C18"]).sum()) == (1234, 55)
    flags = ["SFR_censored", "MHI_censored", "MH2_censored", "e_SFR_est", "in_C18", "in_S17"]
    assert_array_equal(ours[flags], paper[flags])
    same = ["z", "SFR", "SFR_limit", "MH2", "e_MH2", "MH2_limit"]
    assert_allclose(ours[same], paper[same], rtol=1e-5)
    assert_allclose(ours["MHI_limit"].fillna(0), paper["MHI_limit"].fillna(0), rtol=1e-5)
    assert np.log10(ours["e_SFR"] / paper["e_SFR"])[ours["e_SFR_est"]].std() < 0.03
    assert np.log10(ours["MHI"] / paper["MHI"]).abs().max() < 0.06
    assert read_catalog(ours).counts().equals(read_catalog(paper).counts())
