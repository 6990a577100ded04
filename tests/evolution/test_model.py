import numpy as np
import pytest
from astropy.cosmology import WMAP9
from fabricated import VARIANTS, fabricate

from sfpymc import InputError, analysis
from sfpymc.evolution import (
    Downsizing,
    Line,
    evolve,
    fit_downsizing,
    fitted_relations,
    paper_relations,
    read_relations,
)
from sfpymc.evolution.curves import Curves


@pytest.fixture(scope="module")
def shipped():
    return fitted_relations(draws=40)


@pytest.fixture(scope="module")
def downsizing(shipped):
    return evolve("downsizing", shipped)


def test_equilibrium_with_the_papers_exponents():
    slopes = evolve("equilibrium", paper_relations()).slopes()
    assert slopes["z"].iloc[[0, -1]].tolist() == [6, 0]
    assert slopes["sfs_slope"].between(0.95, 1).all()
    assert (slopes["mgs_slope"] > slopes["sfs_slope"]).all()
    # The gas sequences follow algebraically from the SFS.
    np.testing.assert_allclose(slopes["mgs_slope"], 0.28 + 0.76 * slopes["sfs_slope"])
    np.testing.assert_allclose(slopes["ngs_slope"], slopes["mgs_slope"] - (0.69 - 0.33))


def test_downsizing_gives_the_fitted_sequences(shipped, downsizing):
    """Measured here from the table of tracks, without the package's own curves."""
    today, lg_mass = downsizing.tracks().query("z == 0"), np.linspace(9, 11, 201)
    fitted = shipped.median()
    for column, line in {"SFR": fitted.sfs, "MHI": fitted.ngs, "MH2": fitted.mgs}.items():
        curve = np.interp(lg_mass, np.log10(today["Mstar"]), np.log10(today[column]))
        slope, intercept = np.polyfit(lg_mass - 10, curve, 1)
        assert slope == pytest.approx(line.slope, abs=0.05)
        assert [curve[100], intercept] == pytest.approx([line.lg_peak] * 2, abs=0.05)


def test_the_sfs_steepens_with_redshift(downsizing):
    slopes = downsizing.slopes().sort_values("z")
    assert slopes["sfs_slope"].is_monotonic_increasing
    assert 0.95 < slopes["sfs_slope"].iloc[-1] < 1
    assert not downsizing.notes()


def test_the_band_at_z_0_is_the_posterior(shipped, downsizing):
    today = downsizing.slopes().iloc[-1]
    expected = np.quantile(shipped.sfs.slope, [0.16, 0.84], method="nearest")
    np.testing.assert_allclose(today[["sfs_slope_q16", "sfs_slope_q84"]], expected, atol=0.005)


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("tracks", "MH2"),
        ("sequences", "lg_MHI"),
        ("slopes", "ngs_slope"),
        ("depletion", "tdep_H2_gyr"),
    ],
)
def test_every_curve_lies_in_its_band(downsizing, table, column):
    table = getattr(downsizing, table)()
    assert np.isfinite(table).all(axis=None)
    assert table[column].between(table[f"{column}_q025"], table[f"{column}_q975"]).all()
    assert (table[f"{column}_q16"] < table[f"{column}_q84"]).all()


def test_depletion_time_follows_the_law_on_the_sfs(relations):
    result = evolve("equilibrium", relations, redshifts=[0, 1, 3], cosmology=WMAP9)
    np.testing.assert_allclose(result.solution.time, WMAP9.age([3, 1, 0]).value)
    table, lg_sfr = result.depletion(), result.sequences().query("lg_mass == 10")["lg_SFR"]
    np.testing.assert_allclose(table["tdep_H2_gyr"], 0.8 * 10 ** (-0.24 * lg_sfr))
    relative = table / table.iloc[-1]
    np.testing.assert_allclose(relative["tacconi_2018"], np.array([4, 2, 1]) ** -0.62)
    np.testing.assert_allclose(relative["observed_sfs"], np.array([4, 2, 1]) ** -0.6)
    exponent = np.polyfit(np.log([4, 2, 1]), np.log(table["tdep_H2_gyr"]), 1)[0]
    summary = result.summary().set_index("quantity")["median"]
    assert summary["tdep_exponent"] == pytest.approx(exponent)


def test_the_inverse_fit_meets_other_sequences(relations):
    peak, slope = np.random.default_rng(1).uniform([-0.7, 0.45], [0.0, 0.85], (8, 2)).T
    wanted = relations.replace(sfs=Line(peak, slope), recycled=0.3)
    tracks = evolve(fit_downsizing(wanted), wanted, redshifts=0).solution
    lg_mass = np.linspace(9, 11, 201)
    for draw in range(8):
        curve = np.interp(
            lg_mass, *np.log10([x[0, :, draw + 1] for x in (tracks.mass, tracks.sfr)])
        )
        assert np.polyfit(lg_mass, curve, 1)[0] == pytest.approx(slope[draw], abs=0.01)
        assert curve[100] == pytest.approx(peak[draw], abs=0.01)


def test_a_function_gives_what_the_family_does(relations):
    def mine(time, s):
        u = time / (4 + 3 * (s / 1e10) ** -0.5)
        return s * u**2 * np.exp(2 - 2 * u)

    ours, theirs = (evolve(h, relations).slopes() for h in (Downsizing(4, 3, index=0.5), mine))
    np.testing.assert_allclose(theirs, ours, atol=1e-4)


def test_tracks_that_miss_the_mass_range_are_reported(relations):
    result = evolve("equilibrium", relations, s=[5e8, 1e9, 2e9])
    slopes = result.slopes()
    assert 0 < len(slopes) < len(result.z) and np.isfinite(slopes).all(axis=None)
    assert (slopes["lg_mass_high"] < 11).all()
    assert len(result.notes()) == 2


def test_curves_match_a_dense_fit():
    rng = np.random.default_rng(2)
    x, y = rng.uniform(8, 12, (2, 3, 30, 2))
    y[:, 0] = -np.inf  # a track without gas
    curves, grid = Curves(10**x, 10**y), np.linspace(9, 11, 200_001)
    slope, mean = curves.line((9, 11))
    for time, draw in np.ndindex(3, 2):
        order = 1 + np.argsort(x[time, 1:, draw])
        dense = np.interp(grid, x[time, order, draw], y[time, order, draw])
        found = slope[time, draw], mean[time, draw]
        np.testing.assert_allclose(found, np.polyfit(grid - 10, dense, 1), atol=1e-4)
        assert curves.at(10)[time, 0, draw] == pytest.approx(dense[100_000])


def test_relations_from_a_fit_and_from_the_paper(shipped):
    draws = analysis.shipped_fit().draws(40)
    for k, line in enumerate((shipped.sfs, shipped.ngs, shipped.mgs)):
        np.testing.assert_allclose(line.lg_peak, draws["lg_peak"][:, k])
        np.testing.assert_allclose(line.slope, draws["peak_slope"][:, k], atol=1e-8)
    ours, paper = fitted_relations().median(), paper_relations()
    on_sfs = [r.depletion.t0 * 10 ** (r.depletion.alpha * r.sfs.lg_peak) for r in (ours, paper)]
    assert on_sfs[1] == pytest.approx(on_sfs[0])
    assert (paper.depletion.alpha, paper.depletion.beta, paper.sfs.slope) == (-0.24, 0.28, 0.54)


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=list(VARIANTS))
def test_downsizing_meets_the_main_sequence_of_every_variant(settings):
    fit = fabricate(spread=0.002, size=30, values={"group_lg_peak": [-0.1, 9.5, 8.8]}, **settings)
    if "MH2" not in fit.spec.names:
        with pytest.raises(InputError, match="SFR and molecular gas"):
            fitted_relations(fit)
        return
    relations = fitted_relations(fit, draws=4)
    tangent = 0.6 / (1 + 10 ** (0.6 * -0.2)) if "bending" in settings else 0.6
    assert relations.sfs.slope == pytest.approx(tangent, abs=0.01)
    today = evolve("downsizing", relations).slopes().iloc[-1]
    assert today["sfs_slope"] == pytest.approx(tangent, abs=0.02)


def test_relations_from_a_file(tmp_path):
    path, law = tmp_path / "mine.toml", "[depletion]\nt0 = 1\nalpha = -0.17\nbeta = 0.3\n"
    path.write_text(
        law + "reciprocal = true\n[sfs]\nlg_peak = 0\nslope = 0.7", encoding="utf-8-sig"
    )
    found = read_relations(path, molecular_fraction=0.2)
    assert (found.depletion.reciprocal().alpha, found.sfs.slope) == (-0.17, 0.7)
    for text, message in [(law + "gamma = 1", "depletion.gamma"), (law, "Give a"), ("[", "mine")]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            read_relations(path)


@pytest.mark.parametrize(
    ("history", "changes", "settings", "message"),
    [
        ("downsising", {}, {}, "equilibrium, downsizing or a table"),
        ("downsizing", {"sfs": None}, {}, "fitted to the SFS"),
        ("downsizing", {"sfs": Line(-0.2, 1.3)}, {}, "No downsizing history"),
        ("equilibrium", {"molecular_fraction": 1}, {}, "no NGS"),
        ("equilibrium", {}, {"redshifts": [-1]}, "from 0 to 100"),
        ("equilibrium", {}, {"mass_range": (1e9, 1e11)}, "mass range"),
        (lambda t, s: 1e9 + 0 * s, {}, {}, "give the labels"),
    ],
)
def test_refusals(relations, history, changes, settings, message):
    with pytest.raises(InputError, match=message):
        evolve(history, relations.replace(**changes), **settings)
