"""Derived quantities against closed forms, Monte Carlo samples and published values."""

from dataclasses import replace

import numpy as np
import pytest
from fabricated import VARIANTS, altered, fabricate
from scipy import optimize, stats

import sfpymc as sf
from sfpymc import analysis
from sfpymc.analysis import fitted, interpolation
from sfpymc.analysis.gas import depletion
from sfpymc.likelihood.marginals import Gamma
from sfpymc.model import DEMO_PARAMETERS

GAUSSIAN = {"lognormal": True, "outliers": False}
WIDTHS = 10 ** (-0.5 * np.array(DEMO_PARAMETERS["lg_shape"])) / np.log(10)
COVARIANCE = np.array(DEMO_PARAMETERS["correlation"]) * np.outer(WIDTHS, WIDTHS)


def medians(fit):
    return analysis.summary(fit).set_index("quantity")["median"]


@pytest.mark.parametrize("shape", [0.01, 0.3, 1.0, 7.0, 1e4])
def test_the_density_falls_by_exp_one_half_at_the_scatter(shape):
    up, down = Gamma(0.0, np.log10(shape)).scatter()
    density = stats.loggamma(shape).logpdf(np.log(shape) + np.log(10) * np.array([0, up, -down]))
    assert density[1:] - density[0] == pytest.approx([-0.5, -0.5], abs=1e-6)
    assert up > 0 and down > 0


def test_a_bending_sequence_has_its_local_slope():
    lines = analysis.sequences(fabricate(bending=("SFR",)), [9, 10.2, 11])
    expected = 0.6 / (1 + 10 ** (0.6 * (lines.lg_mass - 10.2)))
    assert lines.slope[0, :, 0] == pytest.approx(expected, abs=1e-6)
    assert lines.slope[0, :, 1] == pytest.approx(0.35)
    assert lines.zero_fraction[0, 0] == pytest.approx(1 / (1 + np.exp(1.5 + 0.6)))


def test_the_quiescent_population_has_closed_forms():
    fit = fabricate(quiescent=True, bending=("SFR",))
    lines, x = analysis.sequences(fit, [9, 10, 11]), np.array([[-1], [0], [1]])
    gap_slope = np.array([0.2, -0.1, 0.1])
    gap = np.array([1.6, 1.0, 1.2]) + gap_slope * x
    assert lines.quiescent_fraction[0] == pytest.approx(1 / (1 + np.exp(0.8 - 1.2 * x[:, 0])))
    assert lines.quiescent_lg_peak[0] == pytest.approx(lines.lg_peak[0] - gap, abs=1e-4)
    assert lines.quiescent_slope[0] == pytest.approx(lines.slope[0] - gap_slope, abs=1e-4)
    found = medians(fit)
    assert found["quiescent_fraction"] == pytest.approx(1 / (1 + np.exp(0.8)))
    assert found["quiescent_lg_peak[MHI]"] == pytest.approx(8.5, abs=1e-4)
    assert found["quiescent_peak_slope[MHI]"] == pytest.approx(0.45, abs=1e-4)
    assert found["quiescent_scatter[SFR]"] == pytest.approx(10**-0.15 / np.log(10))
    assert analysis.sequences(fabricate()).quiescent_fraction is None


def test_a_quiescent_population_leaves_the_main_ones_quantities_alone():
    alone, both = medians(fabricate(zeros="none")), medians(fabricate(quiescent=True))
    shared = alone.index[~alone.index.str.contains("apparent")]
    assert both[shared].tolist() == pytest.approx(alone[shared].tolist(), rel=1e-9)


def test_log_normal_values_have_closed_forms():
    found = medians(fabricate(**GAUSSIAN))
    alpha = COVARIANCE[0, 2] / COVARIANCE[0, 0] - 1
    for name in ("tdep_H2_slope", "alpha_1", "alpha_2", "power_law_alpha"):
        assert found[name] == pytest.approx(alpha, abs=1e-4)
    assert found["reciprocal_alpha_direct"] == pytest.approx(
        1 - COVARIANCE[0, 2] / COVARIANCE[2, 2], abs=1e-6
    )
    assert found["tdep_H2_gyr"] == pytest.approx(10 ** (8.8 + 0.1 - 9))
    assert found["power_law_beta"] == pytest.approx(0.7 - (1 + alpha) * 0.6)
    assert found["scatter_down[MH2]"] == pytest.approx(WIDTHS[2])
    assert found["molecular_fraction"] == pytest.approx(1 / (1 + 1.36 * 10**0.7))

    variances, axes = np.linalg.eigh(COVARIANCE)
    normal = [found[f"plane_normal[{name}]"] for name in ("SFR", "MHI", "MH2")]
    assert abs(axes[:, 0] @ normal) > np.cos(np.radians(0.7))
    inner = stats.chi2(5).cdf(stats.chi2(3).median()) / 0.5  # the variance inside the 50% surface
    assert found["plane_thickness"] == pytest.approx(np.sqrt(variances[0] * inner), rel=0.02)


def test_both_forms_of_the_power_law_agree():
    law = analysis.power_law(fabricate(spread=0.05))
    mass, sfr, other = 3.0, 2.5, law.reciprocal()
    time = law.t0 * mass**law.beta * sfr**law.alpha
    assert other.t0 * mass**other.beta * (time * sfr) ** other.alpha == pytest.approx(time)


@pytest.mark.filterwarnings("error")
def test_the_reciprocal_law_diverges_quietly_where_the_gas_is_independent_of_the_sfr():
    law = analysis.PowerLaw(np.array([-1 + 1e-6, -1 - 1e-6]), np.full(2, 0.3), np.full(2, 2.0))
    assert law.reciprocal().t0.tolist() == [np.inf, 0]


def test_quadrature_curves_agree_with_a_monte_carlo_sample():
    """The sample inverts SciPy's gamma distributions, and shares no code with the curves."""
    rng, p = np.random.default_rng(1), {k: np.array(v) for k, v in DEMO_PARAMETERS.items()}
    z = rng.multivariate_normal(np.zeros(3), p["correlation"], 3_000_000)
    grid, lg = np.linspace(-8, 2.3, 4000), []
    for k in range(3):
        a, shape, f = 10 ** p["lg_shape"][k], p["outlier_shape"][k], p["outlier_fraction"][k]
        tail = (1 - f) * stats.gamma.sf(10**grid * a, a)
        tail += f * stats.gamma.sf(10**grid * shape / p["outlier_mean"][k], shape)
        lg.append(np.interp(z[:, k], stats.norm.isf(tail), grid))
    s, neutral, molecular = lg[0], 10 ** (lg[1] + 9.5), 10 ** (lg[2] + 8.8)
    curves = analysis.depletion_times(fabricate(), offset=[-1, -0.5, 0, 0.5, 1])
    for gas, mass in {"H2": molecular, "HI": neutral, "gas": 1.36 * neutral + molecular}.items():
        for offset, found in zip(curves.offset, curves.lg_time[gas][0], strict=True):
            near = abs(s - offset) < 0.02
            times = np.log10(mass[near]) - (s[near] - 0.1) - 9
            assert found == pytest.approx(times.mean(), abs=4 * stats.sem(times) + 5e-4)


def test_the_broken_line_is_the_least_squares_one():
    curves = analysis.depletion_times(analysis.shipped_fit("extended"), draws=6)
    line, s = curves.broken_line(), curves.offset

    def misfit(p, target):
        bend = p[4] * np.log((1 + np.exp((s - p[3]) / p[4])) / 2)
        return p[0] + p[1] * (s - p[3]) + (p[2] - p[1]) * bend - target

    bounds = ([-9, -9, -9, -0.5, 0.01], [9, 9, 9, 1.2, 1])
    for i, target in enumerate(curves.lg_time["H2"]):
        best = optimize.least_squares(
            misfit, [0, -0.3, -0.6, 0.6, 0.1], bounds=bounds, args=[target]
        )
        assert [line.alpha_1[i], line.alpha_2[i]] == pytest.approx(best.x[1:3], abs=0.02)
        assert line(s)[i] == pytest.approx(target + best.fun, abs=1e-3)


def test_isosurfaces_enclose_their_shares():
    surfaces = analysis.isosurfaces(fabricate())
    cell = np.prod([axis[1] - axis[0] for axis in surfaces.grid])
    density = surfaces.log_density
    shares = [np.exp(density[density >= level]).sum() * cell for level in surfaces.levels]
    assert shares == pytest.approx([0.1, 0.5, 0.9], abs=0.01)


def test_units_are_converted_or_else_only_slopes_are_given():
    standard = medians(fabricate())
    shifted = {"lg_peak": [-0.1 + 6, 0.5, 8.8]}
    other = medians(fabricate(units=("Msun/Myr", "1e9 Msun", "Msun"), values=shifted))
    for name in ("tdep_H2_gyr", "tdep_gas_gyr", "power_law_t0_gyr", "molecular_fraction"):
        assert other[name] == pytest.approx(standard[name])

    unknown = fabricate(units=("Msun/yr", "Msun", "K km/s pc2"))
    found = medians(unknown)
    assert found["tdep_H2_slope"] == pytest.approx(standard["tdep_H2_slope"])
    assert not found.index.str.contains("gyr|tdep_gas|molecular_fraction").any()
    with pytest.raises(sf.InputError, match="known units"):
        analysis.power_law(unknown)


def test_a_catalogue_in_other_units_has_the_same_offsets_and_depletion_times():
    fit = fabricate()
    data, factors = fit.catalog.measurements, [1e6, 1, 1e-9]
    scaled = replace(data, value=data.value * factors, error=data.error * factors)
    other = replace(fit.catalog, measurements=scaled, units=("Msun/Myr", "Msun", "1e9 Msun"))
    np.testing.assert_allclose(analysis.offsets(fit, other), analysis.offsets(fit, fit.catalog))
    found, expected = (analysis.apparent_depletion(fit, c).lg_time for c in (other, fit.catalog))
    np.testing.assert_allclose(found, expected)


def test_roles_follow_the_variables_in_any_order():
    order = [2, 0, 1]
    values = {k: np.array(v)[np.ix_(*[order] * np.ndim(v))] for k, v in DEMO_PARAMETERS.items()}
    names, units = ("mol", "rate", "neutral"), ("Msun", "Msun/yr", "Msun")
    roles = {"sfr": "rate", "atomic": "neutral", "molecular": "mol"}
    found, standard = (
        medians(fabricate(names=names, units=units, values=values, **roles)),
        medians(fabricate()),
    )
    for name in ("tdep_H2_gyr", "tdep_gas_slope", "alpha_2", "power_law_beta"):
        assert found[name] == pytest.approx(standard[name])


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=list(VARIANTS))
def test_every_variant_gets_what_applies(settings):
    fit = fabricate(spread=0.02, **settings)
    table, names = analysis.summary(fit), fit.spec.names
    assert list(table.columns) == ["quantity", "median", "sd", "q025", "q16", "q84", "q975"]
    assert table.quantity.is_unique and np.isfinite(table.iloc[:, 1:].to_numpy(float)).all()
    rows = set(table.quantity)
    assert ("alpha_1" in rows) == ("plane_thickness" in rows) == (len(names) == 3)
    assert ("tdep_HI_slope" in rows) == (len(names) > 1)
    assert ("zero_fraction" in rows) == (fit.spec.zeros == "joint")
    assert ("zero_fraction[SFR]" in rows) == (fit.spec.zeros == "separate")
    assert ("quiescent_fraction" in rows) == fit.spec.quiescent


def test_a_model_of_ones_own_gets_its_parameters_alone():
    own = altered(fabricate(spread=0.02), specification="null", drop=["catalog"])
    assert analysis.summary(own).equals(own.summary())
    with pytest.raises(sf.InputError, match="ModelSpec"):
        analysis.sequences(own)


def test_the_shipped_fits_agree_with_an_independent_prototype():
    """Its values and errors come from another implementation of the same integral and priors."""
    found = medians(analysis.shipped_fit("extended"))
    expected = {
        "tdep_H2_slope": (-0.34, 0.04),
        "tdep_gas_slope": (-0.37, 0.03),
        "alpha_1": (-0.34, 0.04),
        "alpha_2": (-0.71, 0.06),
        "tdep_H2_gyr": (0.87, 0.04),
    }
    for name, (value, error) in expected.items():
        assert found[name] == pytest.approx(value, abs=error)
    default = analysis.shipped_fit()
    assert analysis.typical_parameters(default)["peak_slope"] == pytest.approx(
        [0.55, 0.32, 0.7], abs=0.03
    )
    assert default.converged and list(default.tree.children) == ["posterior", "fixed_parameters"]
    assert fitted.mass_range(default) == pytest.approx((9, 11), abs=0.01)


def test_the_apparent_slope_is_steeper_in_the_data_and_in_mocks(data_dir):
    fit = analysis.shipped_fit("extended")
    true = np.median(depletion.standard_curves(fit).slope())
    data = sf.read_catalog(data_dir / "feldmann2020.csv", mass_range=(9, 11))
    for catalog in (data, analysis.mock(fit, 20_000, seed=1).apparent):
        assert -0.56 < analysis.apparent_depletion(fit, catalog).slope < true - 0.1


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=VARIANTS)
def test_recovery_puts_each_true_value_in_its_own_row(settings):
    fit = fabricate(spread=1e-4, size=30, **settings)
    table = analysis.recovery(fit, analysis.typical_parameters(fit))
    assert table["quantity"].tolist() == fit.summary()["quantity"].tolist()
    np.testing.assert_allclose(table["true"], table["median"], atol=1e-12)
    other = {"variables": fit.spec.names[::-1], "lg_peak": [1, 2, 3][: len(fit.spec.names)]}
    assert analysis.recovery(fit, other)["true"].tolist() == other["lg_peak"][::-1]


def test_tabulated_quantiles_agree_with_solved_ones():
    """The narrow, distant outliers make a step in the quantile function, which no table follows."""
    rng = np.random.default_rng(0)
    lg_shape, shape, mean = 10 ** rng.uniform([-1, 0, 0], [0.2, 2, 1.5], (60, 3)).T[..., None, None]
    one = sf.Population(
        lg_peak=0.0,
        lg_shape=lg_shape - 0.5,
        outlier_shape=shape,
        outlier_mean=mean,
        outlier_fraction=0.05,
    )
    z = rng.normal(0, 1.5, (60, 1000))
    y = one.quantile(z[:, None, None])
    expected = np.stack([np.log(y), one.score(y)[1]])[:, :, 0, 0]
    found = interpolation.ln_quantiles(one.marginal(0)[:, 0], z, density=True)
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-4)
    assert 0 < (found != expected).any(axis=(0, 2)).sum() < 60


def test_sequences_follow_a_redshift():
    z = {"name": "z", "redshift": True, "reference": 0, "affects": ["peak", "slope", "quiescent"]}
    values = {"covariate_slope": 3.0, "covariate_tilt": 0.2, "covariate_quiescent_slope": -2.0}
    fit = fabricate(size=20, quiescent=True, covariates=[z], values=values)
    lines = analysis.sequences(fit, 10, covariates={"z": 9})
    assert lines.lg_peak[0, 0] == pytest.approx([2.9, 12.5, 11.8])
    assert lines.slope[0, 0] == pytest.approx([0.8, 0.55, 0.9])
    assert lines.quiescent_fraction[0, 0] == pytest.approx(1 / (1 + np.exp(2.8)))
    with pytest.raises(sf.InputError, match="no covariate 'redshift'"):
        analysis.sequences(fit, covariates={"redshift": 1})
    with pytest.raises(sf.InputError, match="one possible value"):
        analysis.sequences(fit, covariates={"z": -1})


def test_the_summary_gives_a_spline_at_its_knots():
    settings = {"names": ("A", "B"), "knots": [9, 10, 11], "peak_spline": ["B"]}
    fit = fabricate(size=20, values={"peak_spline": -0.6}, **settings)
    rows = analysis.summary(fit).set_index("quantity")["median"]
    slopes = [rows[f"local_slope_at[{knot},B]"] for knot in (9, 10, 11)]
    assert slopes == pytest.approx([0.65, 0.35, 0.05])
    assert rows["lg_peak_at[11,B]"] == pytest.approx(9.5 + 0.35 - 0.2)
    assert not rows.index.str.contains(r"scatter_up_at|_at\[9,A").any()
