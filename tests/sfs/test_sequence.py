import numpy as np
import pytest

from sfpymc.sfs.sequence import LABELS, label_components, power_law


def labels(*bins):
    """Label bins given as lists of (weight, mean) or (weight, mean, width)."""
    components = np.full((1, len(bins), 3, 3), np.nan)
    for b, mixture in enumerate(bins):
        components[0, b, : len(mixture)] = [(*part, 0.3)[:3] for part in mixture]
    found = label_components(components, max_step=0.5, min_width=0.01, ssfr_cut=-11)[0]
    return [" ".join(LABELS[i] for i in row if i >= 0) for row in found]


def test_the_papers_rule():
    assert labels(
        [(0.2, -11.5), (0.7, -10.0), (0.1, -9.3)],
        [(0.6, -11.8), (0.1, -10.4), (0.3, -10.1)],  # the heaviest is too far
        [(0.9, -12.0), (0.1, -10.7)],  # none is near
        [(0.5, -12.0), (0.5, -10.55)],  # near the last one that was found
    ) == ["low sfs high", "low intermediate sfs", "low intermediate", "low sfs"]


def test_the_sequence_starts_neither_on_quiescent_galaxies_nor_on_ties():
    assert labels([(1, -12)], [(0.8, -11.9), (0.2, -10.3)]) == ["low", "low sfs"]
    assert labels([(0.6, -10.9, 0.01), (0.4, -10)]) == ["low sfs"]


def test_the_line_is_weighted_least_squares_over_the_bins_that_have_a_value():
    rng = np.random.default_rng(0)
    x, y, error = np.linspace(9, 11, 8), rng.normal(size=(2, 8)), rng.uniform(0.1, 1, (2, 8))
    y[0, 3], y[1, 1:] = np.nan, np.nan
    line, keep = power_law(x, y, error=error, turnover=False), np.arange(8) != 3
    expected = np.polyfit(x[keep] - 10.5, y[0, keep], 1, w=1 / error[0, keep])
    np.testing.assert_allclose([line["slope"][0], line["intercept"][0]], expected)
    assert np.isnan(line["slope"][1])


@pytest.mark.parametrize("turnover", [True, 10.23])
def test_a_broken_line_is_recovered(turnover):
    x = np.arange(8.5, 11.2, 0.2)
    y = 0.9 * (x - 10.5) + 0.4 - 0.7 * np.maximum(x - 10.23, 0)
    line = power_law(x, y[None], error=np.ones((1, len(x))), turnover=turnover)
    expected = dict(slope=0.9, intercept=0.4, slope_above=0.2, turnover=10.23)
    assert {name: value[0] for name, value in line.items()} == pytest.approx(expected)
