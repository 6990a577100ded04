"""The allowance that a chosen model's intervals make for the other probable models."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sfpymc as sf
from sfpymc import _summary
from sfpymc._summary import BANDS
from sfpymc.catalog import Kind, Measurements
from sfpymc.model.alternatives import Headlines, widening
from sfpymc.model.choosing import Choice, choose


@pytest.mark.parametrize("seed", range(5))
def test_a_widened_interval_just_holds_that_of_the_mixture_and_its_own(seed):
    rng = np.random.default_rng(seed)
    centres = rng.normal(3, 0.3, 4)
    widths = rng.uniform(0.05, 0.3, 4)
    weights = rng.dirichlet(np.ones(4))
    model = rng.choice(4, 400_000, p=weights)
    mixed = rng.normal(centres[model], widths[model])
    found = widening(centres, widths, weights)
    for column, level in BANDS.items():
        own = stats.norm.ppf(level, centres[0], widths[0])
        outer = min if level < 0.5 else max
        assert own + found[column] == pytest.approx(outer(own, np.quantile(mixed, level)), abs=5e-3)
    rms = np.sqrt(np.mean((mixed - centres[0]) ** 2))
    assert np.hypot(widths[0], found["sd"]) == pytest.approx(max(rms, widths[0]), rel=0.01)


def small_survey(rng):
    """A gamma sequence at lg peak = 0, with errors that hide its skew."""
    x = rng.uniform(-1, 1, 120)
    values = 10 ** rng.normal(0.7 * x, 0.15) * rng.gamma(4, 1 / 4, 120)
    return sf.Catalog(("SFR",), 10 + x, Measurements(values[:, None], 0.15, Kind.DETECTED, True))


def test_the_allowance_restores_the_coverage_of_the_peak():
    alone = []
    widened = []
    for seed in range(25):
        choice = choose(small_survey(np.random.default_rng(seed)))
        ends = np.quantile(Headlines.of(choice.modes[0]).lg_peak, [0.025, 0.975])
        added = choice.allowance["lg_peak[SFR]"]
        alone.append(ends[0] < 0 < ends[1])
        widened.append(ends[0] + added["q025"] < 0 < ends[1] + added["q975"])
    assert np.mean(alone) < 0.8
    assert np.mean(widened) > 0.85


def test_the_summaries_widen_once_and_keep_their_medians(tmp_path):
    fit = sf.analysis.shipped_fit()
    added = {"sd": 0.3, "q025": -0.5, "q16": -0.1, "q84": 0.0, "q975": 0.2}
    rows = ["lg_peak[SFR]", "scatter_up[MHI]"]
    tree = fit.tree.copy()
    tree.attrs = tree.attrs | {"choice": Choice([], "", [], dict.fromkeys(rows, added)).to_json()}
    sf.Fit(tree).save(tmp_path / "fit.nc")
    before = sf.analysis.summary(fit).set_index("quantity")
    after = sf.analysis.summary(sf.load(tmp_path / "fit.nc")).set_index("quantity")
    assert after.drop(rows).equals(before.drop(rows))
    for row in rows:
        assert after["median"][row] == before["median"][row]
        assert after["sd"][row] == pytest.approx(np.hypot(before["sd"][row], 0.3))
        for column in BANDS:
            assert after[column][row] == pytest.approx(before[column][row] + added[column])


def test_the_95_percent_interval_holds_the_68_percent_one():
    table = _summary.summarize({"scatter": np.random.default_rng(1).exponential(size=1000)})
    shifts = {"sd": 0.1, "q025": 0.0, "q16": -0.5, "q84": 3.0, "q975": 0.0}
    [row] = _summary.widened(table, pd.DataFrame(shifts, ["scatter"])).itertuples()
    assert row.q025 == row.q16 == pytest.approx(table["q16"][0] - 0.5)
    assert row.q975 == row.q84 == pytest.approx(table["q84"][0] + 3.0)
