import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from fabricated import fabricate

import sfpymc as sf
from sfpymc import analysis
from sfpymc.analysis import published_relation

UNITS = ("Msun/yr", "Msun", "Msun")
LG_173 = np.log10(1.73)


@pytest.mark.parametrize(
    ("name", "lg_mass", "redshift", "expected"),
    [
        ("speagle2014", 10, [0, 1, 2], [-0.130, 1.027, 1.406]),
        ("popesso2023", 10, [0, 1, 2], [-0.039, 1.065, 1.393]),
        ("renzini2015", [9, 10], None, [-0.8, -0.04]),
        ("saintonge2022", [10.59, 10], None, [0.412 - np.log10(2), -0.1506]),
        # Salpeter masses of 1e10 and 1e11 lie below and above the bend.
        ("schreiber2015", np.array([10, 11]) - LG_173, 1, np.array([0.9515, 1.7153]) - LG_173),
        ("tacconi2018", [10.7, 9.7], [0, 1], [0.09, -0.1866]),
    ],
)
def test_published_values(name, lg_mass, redshift, expected):
    np.testing.assert_allclose(published_relation(name)(lg_mass, redshift), expected, atol=6e-4)


def test_catinellas_medians():
    masses = np.array([9.14, 9.44, 9.74, 10.07, 10.34, 10.65, 10.95, 11.20])
    fractions = [-0.09, -0.32, -0.66, -0.85, -1.28, -1.22, -1.71, -1.79]
    np.testing.assert_allclose(published_relation("catinella2018")(masses) - masses, fractions)


def test_the_age_is_astropys():
    z = np.linspace(0, 6, 7)
    age = FlatLambdaCDM(70, 0.3).age(z).value
    expected = (0.84 - 0.026 * age) * 11 - (6.51 - 0.11 * age)
    np.testing.assert_allclose(published_relation("speagle2014")(11, z), expected, atol=1e-5)


def test_tacconis_offsets_are_from_speagles_sequence():
    found = published_relation("tacconi2018")(10, 1, 1.027 + np.array([-1.4, 0, 1, 2.3]))
    np.testing.assert_allclose(found, [np.nan, -0.1596, -0.5996, np.nan], atol=6e-4)


@pytest.mark.parametrize("relation", analysis.PUBLISHED.values(), ids=analysis.PUBLISHED)
def test_a_relation_holds_only_in_its_range(relation):
    low, high = relation.redshift_range
    found = relation(10, [-2, low - 0.01, low, high, high + 0.01])
    assert np.isfinite(found).tolist() == [False, False, True, True, False]
    if relation.mass_range:
        found = relation(np.repeat(relation.mass_range, 2) + np.array([-0.01, 0, 0, 0.01]), low)
        assert np.isfinite(found).tolist() == [False, True, True, False]
    assert relation.bibtex.startswith(f"@article{{{relation.name},")
    assert relation.bibtex.count("{") == relation.bibtex.count("}")
    assert relation.imf in str(relation)


def test_each_relation_meets_its_own_statistic():
    fit = fabricate(units=UNITS, quiescent=True)
    for name, variable, statistic, options in [
        ("speagle2014", "SFR", "peak", {}),
        ("schreiber2015", "SFR", "mean", {"main_only": True}),
        ("catinella2018", "MHI", "median", {}),
    ]:
        both = analysis.overlay(fit, name, redshift=1 if options else None)
        expected = analysis.population_statistics(fit, both.x, **options).of(variable, statistic)
        np.testing.assert_allclose(both.fitted, expected)
        assert np.isfinite(both.published).all()
        assert fit.catalog.x.min() <= both.x.min() < both.x.max() <= fit.catalog.x.max()


def test_an_overlay_is_in_the_fits_unit():
    fit = fabricate(units=("Msun/yr", "1e9 Msun", "Msun"))
    assert analysis.overlay(fit, "catinella2018").published[0] == pytest.approx(0.05)
    assert analysis.overlay(fit, "catinella2018", per_mass=True).published[0] == pytest.approx(
        -0.09
    )


def test_depletion_times_are_compared_at_the_same_sfr():
    fit = fabricate(units=UNITS, values={"lg_peak": [0.37, 9.5, 9.0]})  # 0.5 dex above Speagle's
    both = analysis.overlay(fit, "tacconi2018")
    np.testing.assert_allclose(both.published, 0.027 - 0.44 * (both.x + 0.5), atol=1e-3)
    np.testing.assert_allclose(both.fitted, analysis.depletion_times(fit).lg_time["H2"])


def test_a_fit_with_a_redshift_is_taken_at_the_relations():
    fit = fabricate(units=UNITS, covariates=[{"name": "z", "redshift": True, "reference": 0.03}])
    assert analysis.overlay(fit, "popesso2023").redshift == 0.03
    both = analysis.overlay(fit, "popesso2023", redshift=1)
    expected = analysis.sequences(fit, both.x, covariates={"z": 1}).lg_peak[..., 0]
    np.testing.assert_allclose(both.fitted, expected)
    with pytest.raises(sf.InputError, match="Give one"):
        analysis.overlay(fit, "popesso2023", redshift=1, covariates={"z": 2})


@pytest.mark.parametrize(
    ("name", "options", "settings", "message"),
    [
        ("nobody1999", {}, {}, "only speagle2014"),
        ("schreiber2015", {}, {}, "not for nearby galaxies"),
        ("renzini2015", {"redshift": 1}, {}, "not at z = 1"),
        ("catinella2018", {}, {"names": ("SFR",), "units": UNITS[:1]}, "an atomic gas mass"),
        ("speagle2014", {}, {"units": ("K", "Msun", "Msun")}, "an SFR in a known unit"),
        ("tacconi2018", {"lg_mass": 8.5}, {}, "outside the range"),
    ],
)
def test_an_overlay_that_would_mislead_is_refused(name, options, settings, message):
    with pytest.raises(sf.InputError, match=message):
        analysis.overlay(fabricate(**{"units": UNITS} | settings), name, **options)


def test_a_relation_of_your_own():
    class Mine(analysis.PublishedRelation):
        name = "mine"
        label = "My sequence"

        def formula(self, lg_mass, redshift):
            return 0.6 * (lg_mass - 10) + 0.2  # 0.3 dex above the demo's

    both = analysis.overlay(fabricate(units=UNITS), Mine())
    assert str(both).startswith("The peak of SFR lies 0.3")
    assert "dex below My sequence" in str(both)
    assert str(Mine()).startswith("My sequence. Statistic: not stated.")
