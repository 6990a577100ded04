import re

import numpy as np
import pytest
from fabricated import fabricate

from sfpymc import analysis
from sfpymc._rounding import with_error
from sfpymc._summary import rounded, summarize


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.5531, 0.0342, "0.553 ± 0.034"),
        (9.89123, 0.00412, "9.8912 ± 0.0041"),
        (1.2345, 0.0999, "1.23 ± 0.10"),
        (-0.0001, 0.25, "0.00 ± 0.25"),
        (1234.4, 250.4, "1234 ± 250"),
        (1.254e9, 1.01e8, "(1.25 ± 0.10)e9"),
        (3.21e-20, 4e-22, "(3.210 ± 0.040)e-20"),
        (2450000.5, 0, "2450000.5"),
        (2 / 3, 1e-17, "0.6667"),
        (2 / 3, np.nan, "0.6667"),
        (2.0, np.inf, "2 ± inf"),
        (np.nan, np.nan, "–"),
    ],
)
def test_an_error_keeps_two_digits(value, error, text):
    assert with_error(value, error) == text


def test_what_is_written_reads_back_at_any_scale():
    rng = np.random.default_rng(0)
    errors = 10 ** rng.uniform(-40, 40, 2000)
    values = errors * rng.normal(size=2000) * 10 ** rng.uniform(-3, 9, 2000)
    for value, error in zip(values, errors, strict=True):
        found = re.fullmatch(r"\(?(\S+) ± ([\d.]+)\)?(e-?\d+)?", with_error(value, error))
        assert float(found[2] + (found[3] or "")) == pytest.approx(error, rel=0.05, abs=0)
        assert float(found[1] + (found[3] or "")) == pytest.approx(value, rel=0, abs=0.06 * error)


def test_a_table_resolves_each_interval_and_gives_a_constant_none():
    narrow = np.linspace(0.999, 1.001, 1001)
    table = rounded(summarize({"tail": [*narrow, 1e30], "constant": [3.5, 3.5]}))
    assert table.loc[0, ["q16", "q84"]].tolist() == ["0.99932", "1.00068"]
    assert table.loc[1].tolist() == ["constant", "3.5", *"–––––"]


@pytest.mark.parametrize("lg_shape", [[0.0, 0.3, 1.0], [1.0, 0.3, 0.0]])
def test_the_planes_normal_points_to_a_lower_sfr_whichever_component_is_largest(lg_shape):
    fit = fabricate(size=20, spread=0.02, values={"lg_shape": lg_shape})
    normal = analysis.plane(fit).normal
    assert (normal[:, 0] < 0).all()
    assert (normal[:, 2] > 0).all()
