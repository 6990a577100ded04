import pickle

import numpy as np
import pandas as pd
import pytest

import sfpymc as sf
from sfpymc.catalog import NO_X, STELLAR_MASS, Axis, Kind, Measurements


def made(x, **options):
    entries = Measurements(np.ones((50, 1)), 0.1, Kind.DETECTED, False)
    return sf.Catalog(["y"], x, entries, **options)


@pytest.mark.parametrize(("centre", "width"), [(2.3, 0.2), (-21, 1), (2e-3, 4e-4), (3e4, 6e3)])
def test_any_x_gets_a_round_pivot_near_its_median(centre, width):
    x = np.random.default_rng(0).normal(centre, width, 50)
    axis = made(x, axis=Axis("q")).axis
    assert abs(axis.pivot - np.median(x)) < 0.25 * x.std()
    assert len(f"{abs(axis.pivot):g}".replace(".", "").strip("0")) <= 3
    assert axis.step == pytest.approx(2 * x.std())


@pytest.mark.parametrize("axis", [STELLAR_MASS, Axis("lg σ", "km/s", pivot=9.5), NO_X])
def test_the_axis_survives_subsets_and_saving(axis):
    x = np.linspace(9, 11, 50) if axis.exists else None
    catalog = made(x, axis=axis, labels={"y": "Σ <y>"})
    copies = [
        catalog.subset(slice(3)).with_variables(["y"]),
        sf.Catalog.from_dataset(catalog.to_dataset()),
        pickle.loads(pickle.dumps(catalog)),
    ]
    for copy in copies:
        assert copy.axis == catalog.axis
        assert copy.labels == {"y": "Σ <y>"}
    assert ("M*" in str(catalog)) == axis.is_mass


def test_x_must_be_finite():
    with pytest.raises(sf.InputError, match="row 2, column 'q': x is not a finite number"):
        made(np.r_[1, np.nan, np.ones(48)], axis=Axis("q"))


def table(**more):
    rng = np.random.default_rng(1)
    sigma = 10 ** rng.normal(2.3, 0.2, 40)
    columns = {"sigma": sigma, "e_sigma": 0.1 * sigma, "M": -21 + rng.normal(size=40)}
    return pd.DataFrame(columns | {"L": 10 ** rng.normal(size=40), "e_L": 0.01} | more)


def test_x_is_taken_as_written_or_as_its_logarithm():
    source = table()
    plain = sf.read_catalog(source, columns={"x": "sigma"})
    assert plain.variables == ("L",)
    assert plain.axis.label == "sigma"
    np.testing.assert_allclose([plain.x, plain.x_error], [source.sigma, source.e_sigma])
    for how in ({"fit_scale": "log"}, {"log": False}):
        section = {"column": "sigma", "label": "σ", "unit": "km/s", "pivot": 200, **how}
        logged = sf.read_catalog(source, columns={"x": section})
        assert str(logged.axis) == "lg σ [km/s]"
        assert logged.axis.pivot == pytest.approx(np.log10(200))
        np.testing.assert_allclose(logged.x, np.log10(source.sigma))
        np.testing.assert_allclose(logged.x_error, 0.1 / np.log(10))
    cut = sf.read_catalog(source, columns={"x": "M"}, variables=["L"], mass_range=(-21, -19))
    assert len(cut) == source.M.between(-21, -19).sum()


@pytest.mark.parametrize("x", [False, {"column": "sigma", "label": "σ $<b>", "unit": "km/s"}])
def test_a_written_table_reads_back_without_a_mapping(x, tmp_path):
    catalog = sf.read_catalog(table(), columns={"x": x, "L": {"label": "L, bol"}})
    catalog.to_frame().to_csv(tmp_path / "t.csv", index=False)
    again = sf.read_catalog(tmp_path / "t.csv")
    assert (str(again.axis), again.axis.pivot) == (str(catalog.axis), catalog.axis.pivot)
    assert again.labels == {"L": "L, bol"}
    np.testing.assert_allclose(again.x, catalog.x)


@pytest.mark.parametrize(
    ("more", "mapping", "message"),
    [
        ({}, {}, r'x = false(.|\n)*\[x\]\n  column = "..."'),
        ({}, {"x": "M", "mass": "M"}, "only one of them"),
        ({}, {"x": {"column": "M", "pivto": 1}}, "x.pivto: no such setting.*pivot"),
        ({}, {"x": {"label": "M"}}, "x.column"),
        ({}, {"x": {"column": "M", "fit_scale": "log"}}, "row 1.*has no logarithm"),
        ({}, {"x": {"column": "M", "error": 0.1, "error_in": "dex"}}, "do not suit"),
        ({}, {"x": "M", "L": {"per_mass": True}}, "per_mass"),
        ({}, {"x": "L", "L": {}}, "both x and a variable"),
        ({"q": np.r_[-99, np.ones(39)]}, {"x": "q"}, "row 1.*placeholder"),
        ({"q": np.r_[np.nan, np.ones(39)]}, {"x": "q"}, "row 1.*drop_missing"),
        ({"q": ["<1", *"2" * 39]}, {"x": "q"}, "row 1.*only a limit"),
        ({"M_censored": np.arange(40) == 2}, {"x": "M"}, "row 3.*only a limit"),
        ({"e_M": np.r_[1, np.nan, np.ones(38)]}, {"x": "M"}, "row 2.*x needs an error"),
    ],
)
def test_mistakes_about_x_are_explained(more, mapping, message):
    with pytest.raises(sf.InputError, match=message):
        sf.read_catalog(table(**more), columns=mapping)
