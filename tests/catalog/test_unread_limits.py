"""A limit is read, or the column that gives it is named with a line that reads it."""

import re
import string
import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sfpymc import InputError, read_catalog, synthetic_survey
from sfpymc.catalog import Kind, read_table
from sfpymc.catalog.suggest import suggest_mapping

NAN = np.nan


class Truth:
    """Synthetic H2 masses, of which some are 3σ limits and some were not observed."""

    def __init__(self, seed, size=None):
        self.rng = rng = np.random.default_rng(seed)
        size = size or rng.choice([15, 60, 400])
        self.lg_mass = rng.uniform(9, 11, size).round(2)
        self.value = (10 ** rng.normal(self.lg_mass - 1.2, 0.3)).round(-4)
        self.error = (self.value * rng.uniform(0.05, 0.25, size)).round(-3)
        order = rng.permutation(size)
        self.upper = order < max(3, size * rng.uniform(0.1, 0.7))
        self.gap = order >= size - rng.choice([0, size // 10])
        self.kind = np.select([self.gap, self.upper], [Kind.MISSING, Kind.UPPER_LIMIT], 1)

    def table(self, value=None, error=None, **more):
        """The standard columns, with other cells for the limits' values and errors."""
        cells = {"MH2": (value, self.value), "e_MH2": (error, self.error)}
        columns = {"lgMstar": self.lg_mass}
        for name, (for_limits, usual) in cells.items():
            column = usual if for_limits is None else np.where(self.upper, for_limits, usual)
            columns[name] = np.where(self.gap, NAN, column)
        return pd.DataFrame(columns | more)

    def flag(self, limit, detection):
        return np.where(self.upper, limit, detection)

    def check(self, catalog):
        data = catalog.measurements[:, 0]
        assert_array_equal(data.kind, self.kind)
        assert_allclose(data.value[~self.gap], self.value[~self.gap])
        detected = self.kind == Kind.DETECTED
        assert_allclose(data.error[detected], self.error[detected])


def advice(error):
    """The settings that a refusal gives first."""
    lines = re.search(r"set (.*?) under \[", str(error))[1]
    return tomllib.loads(lines.replace(" and ", "\n"))


def read_following_advice(table, named, section=None):
    """Expect a refusal that names a column, and do as the messages say."""
    section = dict(section or {})
    with pytest.raises(InputError, match=f"column '{re.escape(named)}'") as refusal:
        read_catalog(table, columns={"MH2": section})
    section |= advice(refusal.value)
    try:
        return read_catalog(table, columns={"MH2": section})
    except InputError as error:
        assert advice(error) == {"limit_sigma": 3}
        return read_catalog(table, columns={"MH2": section | advice(error)})


CODES = [(1, 0), (0, 1), (-1, 0), (2, 1), (True, False), ("U", "D"), ("N", "Y"), ("a", ""), (4, 1)]


def random_layout(truth, name):
    """One catalogue, with its limits written in one of many ways."""
    rng = truth.rng
    flag = {name: truth.flag(*CODES[rng.integers(len(CODES))])}
    blank = rng.choice([0, NAN])
    separate = {name: np.where(truth.upper, truth.value, rng.choice([0, NAN, -99, -1]))}
    layouts = [
        lambda: truth.table(error=blank, **flag),
        lambda: truth.table(error=truth.value / 3, **flag),
        lambda: truth.table(value=blank, error=truth.value, **flag),
        lambda: truth.table(value=blank, error=rng.choice([0, NAN]), **separate),
        lambda: truth.table(error=blank, **separate),
        lambda: truth.table(value=truth.value / 4, error=truth.value / 3, **separate),
        lambda: truth.table(value=blank, error=NAN, **separate, **{f"{name}2": flag[name]}),
        lambda: truth.table(**{name: truth.flag(rng.choice(["<", "UL", "upper limit"]), "")}),
    ]
    table = layouts[rng.integers(len(layouts))]()
    table["env"] = rng.choice(["field", "group", "cluster"], len(table))
    table["central"] = rng.integers(2, size=len(table))
    return table[rng.permutation(table.columns)]


@pytest.mark.parametrize("seed", range(120))
def test_any_layout_is_refused_by_name_and_the_advice_reads_it(seed, tmp_path):
    truth = Truth(seed)
    name = "".join(truth.rng.choice(list(string.ascii_letters + "_ "), 6)).strip() + "x"
    random_layout(truth, name).to_csv(tmp_path / "t.csv", index=False)
    truth.check(read_following_advice(tmp_path / "t.csv", name))

    suggested = suggest_mapping(read_table(tmp_path / "t.csv"))
    mapping = tomllib.loads(suggested.replace("# limit_sigma", "limit_sigma"))
    try:
        catalog = read_catalog(tmp_path / "t.csv", columns=mapping)
    except InputError as error:  # a column far from the variable's is only asked about
        assert f"column '{name}'" in str(error)
    else:
        truth.check(catalog)


@pytest.mark.parametrize("seed", range(30))
def test_groups_and_quality_columns_stop_nothing(seed):
    truth = Truth(seed)
    size = len(truth.value)
    low = truth.value < np.quantile(truth.value, 0.3)
    ordinary = {
        "central": truth.rng.integers(2, size=size),
        "gas_poor": low,
        "morph": np.where(low, "E", "S"),
        "env": truth.rng.integers(-1, 2, size=size),
        "quality": truth.rng.choice(list("ABC"), size),
        "H2_quality": truth.rng.integers(3, size=size),
        "q_MH2": truth.rng.integers(2, size=size),
        "COcode": truth.rng.integers(1, 3, size=size),
        "MH2_source": truth.rng.integers(2, size=size),
        "observed": ~truth.gap,
        "z": 0.02,
        "z_flag": truth.rng.integers(2, size=size),
        "HI_limit": truth.rng.integers(2, size=size),
    }
    table = truth.table(**{name: ordinary[name] for name in truth.rng.permutation(list(ordinary))})
    assert read_catalog(table).counts().values.tolist() == [
        [size - truth.gap.sum(), 0, 0, truth.gap.sum()]
    ]


@pytest.mark.parametrize(
    ("name", "limit", "detection"),
    [("delta", 0, 1), ("nondet", "yes", "no"), ("n_MH2", 1, 0), ("FLAG_CO", 2, 1), ("x", "U", "D")],
)
def test_a_flag_that_leaves_no_trace_in_the_numbers(name, limit, detection):
    truth = Truth(1, 60)
    table = truth.table(**{name: truth.flag(limit, detection)})
    with pytest.raises(InputError, match=f"column '{name}'") as refusal:
        read_catalog(table)
    offered = re.findall(r"upper = \{.*?\}", str(refusal.value))
    assert len(offered) == (2 if name in ("n_MH2", "FLAG_CO") else 1)
    (line,) = [line for line in offered if str(limit) in line.partition(name)[2]]
    truth.check(read_catalog(table, columns={"MH2": tomllib.loads(line)}))
    for dismissal in ({"not_limits": [name]}, {"upper": False}):
        assert read_catalog(table, columns={"MH2": dismissal}).counts()["upper limits"].sum() == 0


def test_dismissing_one_column_leaves_the_others_in_question():
    truth = Truth(2, 60)
    table = truth.table(error=0, a=truth.flag(1, 0), b=truth.flag("x", "y"))
    with pytest.raises(InputError, match=r"column 'b'.*not_limits = \[\"a\", \"b\"\]"):
        read_catalog(table, columns={"MH2": {"not_limits": "a"}})
    with pytest.raises(InputError, match="no column 'c'"):
        read_catalog(table, columns={"MH2": {"not_limits": "c"}})


def test_imputing_does_not_turn_flagged_limits_into_detections():
    truth = Truth(3, 60)
    table = truth.table(error=0, **{"type MH2": truth.flag(-1, 0)})
    truth.check(read_following_advice(table, "type MH2", {"impute": True}))


def test_a_second_code_for_limits_is_not_left_as_exact_values():
    truth = Truth(3, 60)
    table = truth.table(error=0, k=truth.flag(truth.rng.choice([1, 2], 60), 0))
    truth.check(read_following_advice(table, "k", {"upper": {"k": 1}}))


def test_a_column_of_limits_does_not_excuse_a_flag_that_marks_more_rows():
    table = {"lgMstar": [9, 10, 11], "y": [0, 7.5, 8.0], "e_y": [6.5, 0.4, 0.1], "ul": [1, 1, 0]}
    section = {"log": True, "limit": "e_y", "limit_sigma": 3}
    with pytest.raises(InputError, match="row 2, column 'ul'"):
        read_catalog(table, columns={"y": section})
    with pytest.raises(InputError, match=r"row 2, column 'e_y'.*not its limit"):
        read_catalog(table, columns={"y": section | {"upper": "ul"}})


def test_a_long_list_of_methods_is_settled_by_impute():
    truth = Truth(3, 400)
    table = truth.table(error=0, method=truth.flag(9, truth.rng.integers(1, 6, 400)))
    with pytest.raises(InputError, match=r"column 'method'.*upper = \{ method = 9 \}") as refusal:
        read_catalog(table)
    assert advice(refusal.value) == {"impute": True}
    assert (
        read_catalog(table, columns={"MH2": {"impute": True}}).counts()["upper limits"].sum() == 0
    )


def test_limits_that_were_cut_away_stop_nothing():
    truth = Truth(4, 60)
    table = truth.table(error=0, k=truth.flag(1, 0))
    assert len(read_catalog(table, select={"k": 0})) == np.sum(~truth.upper)
    with pytest.raises(InputError, match="column 'k'"):
        read_catalog(table, select={"k": 1})


def test_zeros_whose_errors_are_the_limits():
    truth = Truth(5, 15)
    table = truth.table(value=0, error=truth.value)
    by_hand = {"upper": {"MH2": 0}, "limit": "e_MH2", "limit_sigma": 3}
    for catalog in (
        read_following_advice(table, "e_MH2"),
        read_catalog(table, columns={"MH2": by_hand}),
    ):
        truth.check(catalog)
        assert_allclose(catalog.measurements.error[truth.upper, 0], truth.value[truth.upper] / 3)


@pytest.mark.parametrize("in_errors", [False, True])
def test_logarithms_with_zeros_for_fillers(in_errors):
    truth = Truth(6, 60)
    lg_value = np.log10(truth.value)
    table = {"lgMstar": truth.lg_mass, "MH2": np.where(truth.gap, NAN, truth.flag(0, lg_value))}
    if in_errors:
        table["e_MH2"] = truth.flag(lg_value, 0.1)
    else:
        table |= {"e_MH2": truth.flag(0, 0.1), "top": truth.flag(lg_value, 0)}
    table["e_MH2"][truth.gap] = NAN
    truth.error[:] = 0.1
    truth.check(read_following_advice(table, "e_MH2" if in_errors else "top", {"log": True}))


@pytest.mark.parametrize("seed", range(10))
def test_noise_that_rounds_to_zero_is_a_measurement(seed):
    rng = np.random.default_rng(seed)
    sfr = rng.normal(rng.gamma(0.5, 1, 2000), 0.2).round(2)
    catalog = read_catalog({"lgMstar": 10.0, "SFR": sfr, "e_SFR": 0.2})
    assert np.sum(catalog.measurements.value == 0) > 5


def test_a_simulations_zeros_are_exact_whatever_flags_them():
    table = {"lgMstar": [9, 10, 11, 10], "SFR": [0.3, 2, 0, 0], "quenched": [0, 0, 1, 1]}
    assert read_catalog(table, columns={"SFR": {"error": 0}}).counts()["detections"].sum() == 4


def test_a_variables_own_flag_at_the_detection_threshold_is_read_and_noted():
    made = synthetic_survey(300, seed=3).to_frame()
    table = made[["lgMstar", "e_MHI"]].assign(
        MHI=made["MHI"].fillna(made["MHI_limit"]), HI_flag=np.where(made["MHI_censored"], 4, 1)
    )
    catalog = read_catalog(table)
    assert_array_equal(catalog.measurements.kind[:, 0] == Kind.UPPER_LIMIT, made["MHI_censored"])
    assert "upper = { HI_flag = 4 } is assumed" in str(catalog)


def test_the_products_own_tables_read_back_whatever_they_keep():
    truth = Truth(7, 60)
    table = truth.table(error=0, H2_flag=truth.flag(1, 0))
    catalog = read_catalog(table, columns={"MH2": {"upper": False}}, keep=["H2_flag"])
    assert read_catalog(catalog.to_frame(), keep=["H2_flag"]).to_frame().equals(catalog.to_frame())


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"MH2": {"upper": {"k": "UL"}}}, "no row has.*holds 'U', 'D'|no row has.*holds 'D', 'U'"),
        ({"MH2": {"limit_sigma": 3, "not_limits": "k"}}, "nothing says which rows are limits"),
        ({"mass": {"max_error": 1}, "MH2": {"upper": False}}, "no errors of 'lgMstar'"),
    ],
)
def test_a_setting_that_can_do_nothing_is_refused(mapping, message):
    truth = Truth(8, 60)
    with pytest.raises(InputError, match=message):
        read_catalog(truth.table(k=truth.flag("U", "D")), columns=mapping)


def test_max_error_takes_a_limits_error_but_not_the_limit():
    table = {"lgMstar": [9, 10], "y": [0.0, 1.0], "e_y": [0.1, 5], "l_y": ["", "<"]}
    section = {"log": True, "max_error": 1, "limit_sigma": 2}
    data = read_catalog(table, columns={"y": section}).measurements[1, 0]
    assert (data.kind, data.value, data.error) == (Kind.UPPER_LIMIT, 10, 5)


def test_an_error_of_zero_is_imputed_in_dex_like_the_others():
    table = {"lgMstar": np.linspace(9, 11, 12), "y": np.linspace(8, 10, 12), "s": [0, *[0.2] * 11]}
    section = {"log": True, "error": "s", "impute": True}
    data = read_catalog(table, columns={"y": section}).measurements
    assert data.dex.all()
    assert_allclose(data.error, 0.2)


@pytest.mark.parametrize(
    "layout",
    [
        lambda t: ("lim3sig", t.table(lim3sig=t.flag(1, 0))),
        lambda t: ("event", t.table(event=t.flag(0, 1))),
        lambda t: ("k", t.table(k=t.flag("3 sigma upper limit", ""))),
        lambda t: ("k", t.table(k=t.flag("not detected", [f"pair {i}" for i in range(60)]))),
        lambda t: ("l_LCO", t.table(LCO=t.value / 4, l_LCO=t.flag("<", ""))),
        lambda t: ("SCO", t.table(SCO=t.flag("<", "") + t.value.astype(str))),
        lambda t: ("k", t.table(NAN, NAN, k=t.flag("<" + t.value.astype(str), ""))),
        lambda t: ("k", t.table(NAN, NAN, rms=t.flag(t.value / 3e8, NAN), k=t.flag(t.value, NAN))),
        lambda t: ("lgk", t.table(NAN, NAN, lgk=t.flag(np.log10(t.value), NAN))),
        lambda t: ("sens", t.table(NAN, NAN, sens=t.flag(t.value, t.value * ~t.gap / 2))),
        lambda t: ("e_MH2", t.table(NAN, t.value)),
    ],
)
def test_limits_in_remarks_fluxes_and_other_forms(layout):
    truth = Truth(9, 60)
    named, table = layout(truth)
    truth.check(read_following_advice(table, named))


def test_a_flag_beside_marked_cells_marks_more_limits():
    truth = Truth(9, 60)
    is_marked = truth.upper & (np.arange(60) < 30)
    table = truth.table(ul=truth.upper & ~is_marked)
    table["MH2"] = np.where(is_marked, "<", "") + table["MH2"].to_numpy().astype(str)
    truth.check(read_following_advice(table, "ul"))


def test_linear_limits_beside_logarithms():
    truth = Truth(9, 60)
    table = truth.table(NAN, NAN, top=truth.flag(truth.value, NAN))
    table["MH2"] = np.log10(table["MH2"])
    truth.check(read_following_advice(table, "top", {"log": True, "error_in": "linear"}))


def test_limits_in_another_unit_are_not_read_as_masses():
    truth = Truth(9, 60)
    table = truth.table(NAN, NAN, SCO_ul=truth.flag(truth.value / 1e8, NAN))
    with pytest.raises(InputError, match=r"column 'SCO_ul'.*another unit"):
        read_catalog(table)
    with pytest.raises(InputError, match=r"column 'SCO_ul'.*far below"):
        read_catalog(table, columns={"MH2": {"limit": "SCO_ul", "limit_sigma": 3, "log": False}})


def test_the_advice_for_a_placeholder_among_the_errors_works():
    truth = Truth(9, 60)
    table = truth.table(error=-99)
    with pytest.raises(InputError, match=r"upper = \{ e_MH2 = -99 \}"):
        read_catalog(table, columns={"missing": -99})
    section = {"upper": {"e_MH2": -99}, "limit_sigma": 3}
    truth.check(read_catalog(table, columns={"missing": -99, "MH2": section}))


def test_limits_at_three_sigma_with_errors_in_dex():
    truth = Truth(9, 60)
    error = truth.flag(0.14, truth.rng.uniform(0.03, 0.12, 60).round(2))
    table = {"lgMstar": truth.lg_mass, "y": np.log10(truth.value), "e_y": error}
    with pytest.raises(InputError, match=r'upper = \{ k = "B" \}'):
        read_catalog(table | {"k": truth.flag("B", "A")}, columns={"y": {"log": True}})


def test_a_minus_sign_is_not_part_of_a_logarithm_of_a_mass():
    table = {"lgMstar": [9, 10, 11], "MHI": [9.2, -8.5, 9.8]}
    with pytest.raises(InputError, match=r"row 2, column 'MHI'.*minus sign"):
        read_catalog(table, columns={"MHI": {"log": True, "error": 0.1}})


def test_an_unexplained_flag_on_the_lowest_values_is_asked_about_but_a_group_is_not():
    truth = Truth(9, 60)
    is_low = truth.value < np.quantile(truth.value, 0.3)
    with pytest.raises(InputError, match=r"upper = \{ xk = true \}"):
        read_catalog(truth.table(xk=is_low))
    for name in ("passive", "FLAG_IRAS", "has_ring", "H2_resolved"):
        assert len(read_catalog(truth.table(**{name: is_low}))) == 60
    assert len(read_catalog(truth.table(xk=is_low), keep="xk")) == 60


def test_two_surveys_with_flat_percentages_are_no_limits():
    truth = Truth(9, 60)
    truth.error = truth.value * truth.flag(0.2, 0.1)
    assert len(read_catalog(truth.table(survey=truth.flag("A", "B")))) == 60


def test_a_flag_after_another_measurement_is_that_ones():
    truth = Truth(9, 60)
    table = {"lgMstar": 10, "MBH": 7.0, "DMBH": truth.flag(2.0, 0.2), "UPPERLIMIT": truth.upper}
    table |= {"SIG": truth.value, "e_SIG": truth.error}
    assert len(read_catalog(table)) == 60
    with pytest.raises(InputError, match="column 'UPPERLIMIT'"):
        read_catalog(table, columns={"y": {"column": "MBH", "log": True, "error": "DMBH"}})


def test_another_variables_limits_are_not_offered_before_the_flag():
    truth = Truth(9, 60)
    table = truth.table(error=0, lim_MH2=truth.flag(4 * truth.value, NAN), k=truth.flag(2, 1))
    with pytest.raises(InputError, match="column 'k'"):
        read_catalog(table.rename(columns={"MH2": "L", "e_MH2": "e_L"}))
