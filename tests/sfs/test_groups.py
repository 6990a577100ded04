import numpy as np
import pandas as pd
import pytest
from astropy import constants, units
from astropy.coordinates import angular_separation
from astropy.cosmology import Planck18
from colossus import settings
from colossus.cosmology import cosmology
from scipy.integrate import quad
from scipy.spatial.transform import Rotation

from sfpymc import InputError
from sfpymc.sfs import Box, Sky, find_groups, mock_haloes
from sfpymc.sfs.groups import finder
from sfpymc.sfs.groups.haloes import Haloes, private_cosmology, projected_nfw

C = constants.c.to_value("km/s")


@pytest.fixture(scope="module")
def mock():
    return mock_haloes(50, seed=0)


@pytest.fixture(scope="module")
def haloes():
    return Haloes.at(private_cosmology("planck18"), 0.0)


def in_box(mock, size=50, shift=0):
    box = Box(mock[["x", "y", "z"]] + shift, size, velocity=mock["vz"])
    return find_groups(mock["lg_mass"], box)


def on_sky(mock, rotation=None):
    """See the box from 100 Mpc/h, centred on RA = Dec = 0 unless it is rotated."""
    xyz = mock[["z", "x", "y"]].to_numpy() + np.array([75, -25, -25])
    x, y, z = (xyz if rotation is None else rotation.apply(xyz)).T
    ra, dec = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    redshift = (100 * np.linalg.norm(xyz, axis=1) + mock["vz"].to_numpy()) / C
    return Sky(ra, dec, redshift=redshift, vmax=np.full(len(mock), 50.0**3))


@pytest.mark.parametrize("x", [1e-3, 0.5, 1 - 2e-4, 1 - 5e-5, 1, 1 + 5e-5, 1 + 2e-4, 8])
def test_the_projected_profile_is_the_integral_of_nfw(x):
    integral = quad(lambda t: 1 / (1 + x * np.cosh(t)) ** 2, 0, 40)[0]  # r = x·cosh t
    assert projected_nfw(np.array([x]))[0] == pytest.approx(integral, rel=1e-6)


def test_halo_properties_match_astropy(haloes):
    density = (Planck18.Om0 * Planck18.critical_density0).to_value("Msun/Mpc3") / Planck18.h**2
    radius = np.cbrt(1e14 / (800 / 3 * np.pi * density))
    sigma = np.sqrt(constants.G * 1e14 * units.Msun * 1.5 / (2 * radius * units.Mpc))
    assert haloes.radius(1e14) == pytest.approx(radius, rel=3e-3)
    assert haloes.dispersion(1e14, 0.5) == pytest.approx(sigma.to_value("km/s"), rel=3e-3)
    # Over all velocities, H0 times the column of an untruncated NFW halo with c = 10.
    overdensity, scale = 200 / 3 * 1e3 / (np.log(11) - 10 / 11), radius / 10
    v, mass = np.linspace(-4000, 4000, 801), np.full(801, 1e14)
    contrast = haloes.contrast(mass, np.full(801, scale), velocity=v, redshift=0.0)
    assert np.trapezoid(contrast, v) == pytest.approx(100 * 2 * scale * overdensity / 3, rel=1e-2)


def test_centrals_and_halo_masses_are_recovered(mock):
    found = in_box(mock)
    ours, truth = found.galaxies["central"], mock["true_central"]
    assert truth[ours].mean() > 0.84
    assert ours[truth].mean() > 0.85
    miss = (found.galaxies["lg_halo_mass"] - mock["true_lg_halo_mass"])[ours & truth]
    assert abs(miss.median()) < 0.05
    assert miss.abs().quantile(0.68) < 0.2
    heaviest = mock["lg_mass"].groupby(found.galaxies["group"]).idxmax()
    assert heaviest.tolist() == found.groups["central_index"].tolist()
    assert found.groups["n_members"].sum() == len(mock)
    assert (ours == (found.galaxies["p_satellite"] < 0.5)).all()


@pytest.mark.parametrize("geometry", ["box", "sky"])
def test_the_tree_gives_what_all_pairs_give(geometry):
    mock = mock_haloes(50, min_lg_mass=10.3, seed=1).sort_values("lg_mass", ascending=False)
    if geometry == "box":
        found, z = in_box(mock), np.zeros(len(mock))
        xyz = mock[["x", "y", "z"]].to_numpy() + np.outer(mock["vz"] / 100, [0, 0, 1])
        step = (xyz - xyz[:, None] + 25) % 50 - 25
        separation, velocity = np.hypot(step[..., 0], step[..., 1]), 100 * step[..., 2]
    else:
        sky = on_sky(mock)
        found, z = find_groups(mock["lg_mass"], sky), sky.redshift
        angle = angular_separation(sky.ra, sky.dec, sky.ra[:, None], sky.dec[:, None])
        separation = angle * Planck18.comoving_distance(z[:, None]).value * Planck18.h
        velocity = C * (z - z[:, None]) / (1 + z[:, None])
    haloes = Haloes.at(private_cosmology("planck18"), np.median(z))
    mass, best = 10 ** found.galaxies["lg_halo_mass"].to_numpy(), np.zeros(len(mock))
    for i in range(len(mock)):
        if best[i] < 10:
            near = (separation[i] <= haloes.radius(mass[i])) & (np.arange(len(mock)) > i)
            p = haloes.contrast(mass[i], separation[i], velocity=velocity[i], redshift=z[i])
            best = np.maximum(best, p * near)
    assert found.unsettled == 0
    assert (best >= 10).mean() > 0.1
    np.testing.assert_allclose(found.galaxies["p_satellite"], best / (best + 10), atol=2e-3)


def test_row_order_and_the_boxs_origin_do_not_matter(mock):
    tied = mock.assign(lg_mass=mock["lg_mass"].round(1))
    shuffled = tied.sample(frac=1, random_state=0)
    again = in_box(shuffled).galaxies.set_index(shuffled.index).sort_index()
    pd.testing.assert_frame_equal(again, in_box(tied).galaxies)
    pd.testing.assert_frame_equal(in_box(mock, shift=-17).galaxies, in_box(mock).galaxies)


def test_the_sky_has_no_seam_and_no_pole(mock):
    across_zero = find_groups(mock["lg_mass"], on_sky(mock))
    polar = find_groups(mock["lg_mass"], on_sky(mock, Rotation.from_euler("y", 90, degrees=True)))
    pd.testing.assert_frame_equal(across_zero.galaxies, polar.galaxies)


def test_the_volume_is_astropys_and_twins_are_one_group():
    sky = Sky([0, 360, 9], [5, 5, 5], redshift=[0.3] * 3, area=2.0, depth=(0.1, 0.5))
    shell = np.diff(Planck18.comoving_volume([0.1, 0.5]).value) * Planck18.h**3 * 2 / 41253
    volume = sky.geometry(private_cosmology("planck18")).volume
    np.testing.assert_allclose(volume, shell[0], rtol=2e-3)
    assert find_groups([10, 10, 10], sky).galaxies["group"].tolist() == [0, 0, 1]


def test_colossus_is_left_as_it_was(monkeypatch, tmp_path):
    users = private_cosmology("WMAP5")
    monkeypatch.setattr(cosmology, "current_cosmo", users)
    monkeypatch.setattr(settings, "BASE_DIR", str(tmp_path))
    assert find_groups([10.0], Box([[1, 2, 3]], 20)).galaxies["central"].all()
    assert cosmology.getCurrent() is users
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(redshift=np.full(200, 9000.0)), "look like cz"),
        (dict(is_cz=True), "look like z"),
        (dict(redshift=np.r_[-0.001, np.full(199, 0.03)]), r"redshift\[0\].*no distance"),
        (dict(dec=np.r_[np.zeros(199), np.nan]), r"dec\[199\].*missing"),
        (dict(dec=np.radians(np.linspace(0, 20, 200))), "radians"),
        (dict(depth=(3000, 15000)), "The depth"),
        (dict(area=None), "area and depth"),
        (dict(area=1e-3), "more than there are haloes"),
    ],
)
def test_an_implausible_survey_is_refused(change, message):
    line = np.linspace(0, 20, 200)
    survey = dict(ra=line, dec=line, redshift=0.01 + line / 500, area=400, depth=(0.01, 0.05))
    with pytest.raises(InputError, match=message):
        find_groups(np.full(200, 10.0), Sky(**survey | change))


def test_wrong_box_units_and_piled_up_positions_are_refused(mock, monkeypatch):
    for size in 0.05, 74:
        with pytest.raises(InputError, match="same unit"):
            in_box(mock, size)
    monkeypatch.setattr(finder, "_EXTRA_PAIRS", 0)
    piled = mock.copy()
    piled.loc[:2000, ["x", "y", "z", "vz"]] = 0
    with pytest.raises(InputError, match="repeated or placeholder"):
        in_box(piled)
