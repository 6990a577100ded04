import pickle

import numpy as np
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
