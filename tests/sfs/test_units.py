import itertools

import numpy as np
import pandas as pd
import pytest

from sfpymc import InputError
from sfpymc.sfs import Units, mock_sequence, read_sample

POPULATIONS = {
    "local": dict(),
    "dwarfs": dict(mass_range=(7, 9)),
    "cosmic noon": dict(intercept=1.8, mass_range=(9.5, 11.2)),
}
FORMS = list(itertools.product([False, True], repeat=3))


def columns(mock, log_mass, log_sfr, specific):
    mass, sfr = mock["Mstar"], mock["SFR"] / (mock["Mstar"] if specific else 1)
    with np.errstate(divide="ignore"):
        return np.log10(mass) if log_mass else mass, np.log10(sfr) if log_sfr else sfr


@pytest.mark.parametrize("active_only", [False, True])
@pytest.mark.parametrize("population", POPULATIONS)
def test_each_form_is_read_as_itself_and_as_no_other(population, active_only):
    mock = mock_sequence(2000, **POPULATIONS[population], seed=0)
    mock = mock[~(mock["quiescent"] & active_only)]
    for held, declared in itertools.product(FORMS, FORMS):
        units = Units(**dict(zip(["log_mass", "log_sfr", "specific"], declared, strict=True)))
        if held == declared:
            converted = units.to_logs(*columns(mock, *held))
            np.testing.assert_allclose(converted, columns(mock, True, True, False), atol=1e-12)
        else:
            with pytest.raises(InputError):
                units.to_logs(*columns(mock, *held))


@pytest.mark.parametrize(
    ("change", "units", "cause"),
    [
        (lambda m, s: (np.log10(m), s), Units(), "--log-mass"),
        (lambda m, s: (m / 1e10, s), Units(), "--mass-scale"),
        (lambda m, s: (m, np.log10(s + 1e-5)), Units(), "--log-sfr"),
        (lambda m, s: (m, s / m), Units(), "--specific"),
        (lambda m, s: (m, s / m * 1e9), Units(specific=True), "--sfr-scale 1e-9"),
        (lambda m, s: (m, s.replace(0, -1)), Units(), "--missing"),
        (lambda m, s: (m.mask(m.index == 7, -99), s), Units(), r"mass\[7\]: -99"),
        (lambda m, s: (m, s.mask(s.index == 7, np.inf)), Units(), r"sfr\[7\]: inf"),
    ],
)
def test_a_refusal_names_the_likely_cause(change, units, cause):
    mock = mock_sequence(500, seed=0)
    with pytest.raises(InputError, match=cause):
        units.to_logs(*change(mock["Mstar"], mock["SFR"]))


def test_a_flat_tight_sequence_is_not_taken_for_logarithms():
    mock = mock_sequence(2000, slope=0.2, intercept=0, width=0.1, seed=0)
    converted = Units().to_logs(mock["Mstar"], mock["SFR"])
    np.testing.assert_allclose(converted, columns(mock, True, True, False))


def test_sfrs_that_noise_made_negative_are_unmeasurably_low():
    mock = mock_sequence(2000, seed=0)
    noisy = mock["SFR"] + np.random.default_rng(0).normal(0, 0.03, 2000)
    np.testing.assert_array_equal(np.isneginf(Units().to_logs(mock["Mstar"], noisy)[1]), noisy < 0)


def test_a_table_gives_scales_markers_selection_and_weights():
    table = pd.DataFrame(
        {"m": [1, 1, 2, 1, 1], "s": np.float32([0.1, -99.99, -1, 0.1, np.nan]), "v": 4.0}
    ).assign(keep=[True, True, True, False, True])
    units = Units(specific=True, mass_scale=1e10, sfr_scale=1e-9)
    marks = dict(missing=[-99.99], zero=[-1], select={"keep": True})
    sample = read_sample(table, mass="m", sfr="s", units=units, vmax="v", **marks)
    np.testing.assert_allclose(sample.lg_sfr, [0, np.nan, -np.inf, np.nan], atol=1e-6)
    assert (sample.rows.tolist(), sample.weight[0], sample.volume) == ([1, 2, 3, 5], 0.25, 1)


def test_one_marker_can_mean_no_mass_and_no_star_formation():
    table = pd.DataFrame({"m": [1e10, 0, 1e10], "s": [1.0, 1.0, 0]})
    sample = read_sample(table, mass="m", sfr="s", missing=[0], zero=[0])
    np.testing.assert_array_equal(sample.lg_mass, [10, np.nan, 10])
    np.testing.assert_array_equal(sample.lg_sfr, [0, 0, -np.inf])
