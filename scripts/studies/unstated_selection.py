"""How often reading stops a complete gas sample, and how often it catches a selected one.

Every table is synthetic and made with NumPy alone. Its size, sequence, scatter, distances, errors
and rounding are drawn at random. It takes about a minute.

    python scripts/studies/unstated_selection.py --tables 300
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from sfpymc.catalog import Kind, Measurements, Table
from sfpymc.catalog.unstated_selection import sign_of_selection

SIZES = (50, 150, 500, 5001)  # the edges of the bins in the number of listed galaxies


@dataclass
class Sample:
    """A volume of galaxies. `error` is linear, or in dex if `in_dex`."""

    lg_mass: np.ndarray
    distance: np.ndarray
    gas: np.ndarray
    error: np.ndarray
    listed: np.ndarray
    in_dex: bool = False
    shows_distance: bool = True

    @property
    def flux(self) -> np.ndarray:
        """The gas over the square of the distance."""
        return self.gas / self.distance**2


def galaxies(rng: np.random.Generator, size: int) -> Sample:
    """Exact values of a mass-selected sample, with one of several shapes of scatter."""
    low = rng.uniform(8, 10)
    width = rng.uniform(1, 2.5)
    lg_mass = low + width * rng.beta(1, rng.choice([1, 2, 3]), size)
    farthest = rng.uniform(30, 400)
    nearest = farthest * rng.choice([0.02, 0.2, 0.5])
    power = rng.choice([1, 3])  # evenly in distance, or in volume
    distance = rng.uniform(nearest**power, farthest**power, size) ** (1 / power)
    scatter = rng.uniform(0.15, 0.55)
    offsets = [
        rng.normal(0, scatter, size),
        np.log10(rng.gamma((0.45 / scatter) ** 2 + 0.4, size=size)),
        rng.normal(0, scatter, size) * (0.6 + 0.8 * (lg_mass - low) / width),
        rng.normal(0, scatter, size) - 1.2 * (rng.random(size) < 0.3 * (lg_mass - low) / width),
        rng.normal(0, scatter, size) + rng.exponential(0.6, size) * (rng.random(size) < 0.08),
    ]
    offset = offsets[rng.integers(len(offsets))]
    bend = rng.uniform(-0.2, 0) * (lg_mass - 10) ** 2
    lg_gas = 9.5 + rng.uniform(0.1, 1) * (lg_mass - 10) + bend + offset - np.median(offset)
    return Sample(lg_mass, distance, 10**lg_gas, np.zeros(size), np.ones(size, bool))


def with_dex(rng: np.random.Generator, sample: Sample, error: np.ndarray | float) -> Sample:
    """Measure the gas with errors in dex."""
    sample.error = np.broadcast_to(error, sample.gas.shape)
    sample.gas = sample.gas * 10 ** rng.normal(0, sample.error)
    sample.in_dex = True
    return sample


def with_noise(rng: np.random.Generator, sample: Sample, noise: np.ndarray | float) -> Sample:
    """Measure the gas with linear noise and, half of the time, a calibration error too."""
    calibration = rng.choice([0, rng.uniform(0.02, 0.1)])
    sample.gas = rng.normal(sample.gas, np.hypot(noise, calibration * sample.gas))
    sample.error = np.hypot(noise, calibration * sample.gas)
    return sample


def telescope(rng: np.random.Generator, sample: Sample, share: float, ratio: float) -> np.ndarray:
    """Noise that grows as distance², with which `share` of the galaxies exceed `ratio` σ."""
    depth = sample.distance**2 * 10 ** rng.normal(0, rng.uniform(0, 0.2), len(sample.gas))
    return depth * np.quantile(sample.gas / depth, 1 - share) / ratio


def fractional(rng: np.random.Generator, sample: Sample, *, varying: bool) -> Sample:
    """Errors that are a fraction of the true or of the measured value."""
    size = len(sample.gas) if varying else None
    fraction = rng.uniform(0.03, rng.uniform(0.1, 0.25), size)
    true = sample.gas
    sample.gas = true * (1 + fraction * rng.normal(size=len(true)))
    sample.error = fraction * np.abs(true if rng.random() < 0.5 else sample.gas)
    return sample


def magnitude_limited(rng: np.random.Generator, sample: Sample) -> Sample:
    """Selected by starlight over distance², with errors in the stellar masses."""
    size = len(sample.gas)
    light = sample.lg_mass + rng.normal(0, 0.15, size) - 2 * np.log10(sample.distance)
    sample.listed = light > np.quantile(light, rng.uniform(0.2, 0.8))
    sample.lg_mass = sample.lg_mass + rng.normal(0, rng.uniform(0, 0.2), size)
    return with_dex(rng, sample, 0.1)


def evolving(rng: np.random.Generator, sample: Sample) -> Sample:
    """Galaxies out to z = 3, whose gas grows as (1 + z)^2.5."""
    redshift = rng.uniform(0.05, rng.uniform(0.3, 3), len(sample.gas))
    sample.distance = 4283 * redshift * (1 + 0.5 * redshift / (1 + 0.2 * redshift))
    sample.gas = sample.gas * (1 + redshift) ** 2.5
    return with_dex(rng, sample, rng.uniform(0.05, 0.2, len(redshift)))


def resolved(rng: np.random.Generator, sample: Sample) -> Sample:
    """A simulation that cannot hold less gas than one particle."""
    particle = np.quantile(sample.gas, rng.uniform(0, 0.2))
    sample.gas = particle * np.ceil(sample.gas / particle)
    return sample


def above_noise(rng: np.random.Generator, sample: Sample, *, shows_distance: bool) -> Sample:
    """Listed above some signal-to-noise ratio."""
    ratio = rng.uniform(3, 6.5)
    sample = with_noise(rng, sample, telescope(rng, sample, rng.uniform(0.1, 0.8), ratio))
    sample.listed = sample.gas > ratio * sample.error
    sample.shows_distance = shows_distance
    return sample


def above_flux(rng: np.random.Generator, sample: Sample, *, blur: float) -> Sample:
    """Listed above a flux that varies by `blur` dex, with errors that say nothing of it."""
    sample = with_dex(rng, sample, rng.uniform(0.03, 0.15))
    flux = sample.flux * 10 ** rng.normal(0, blur, len(sample.gas))
    sample.listed = flux > np.quantile(flux, rng.uniform(0.2, 0.9))
    return sample


type Design = Callable[[np.random.Generator, Sample], Sample]

COMPLETE: dict[str, Design] = {
    "exact values": lambda rng, s: s,
    "a simulation with a particle mass": resolved,
    "one error in dex": lambda rng, s: with_dex(rng, s, rng.uniform(0.03, 0.3)),
    "random errors in dex": lambda rng, s: with_dex(
        rng, s, rng.uniform(rng.uniform(0.01, 0.1), 0.3, len(s.gas))
    ),
    "errors in dex that grow with distance": lambda rng, s: with_dex(
        rng, s, 0.03 + 0.2 * s.distance / s.distance.max()
    ),
    "errors in dex that grow for faint sources": lambda rng, s: with_dex(
        rng, s, np.hypot(0.04, 0.05 * (s.flux / np.median(s.flux)) ** -0.3)
    ),
    "errors in dex that fall with mass": lambda rng, s: with_dex(
        rng, s, 0.15 * 10 ** (-0.3 * (s.lg_mass - 9)) * rng.uniform(0.7, 1.3, len(s.gas))
    ),
    "one fractional error": lambda rng, s: fractional(rng, s, varying=False),
    "random fractional errors": lambda rng, s: fractional(rng, s, varying=True),
    "one linear error": lambda rng, s: with_noise(rng, s, s.gas.min() / rng.uniform(1, 10)),
    "noise that grows as distance²": lambda rng, s: with_noise(
        rng, s, telescope(rng, s, 1.0, rng.uniform(0.3, 10))
    ),
    "selected by starlight": magnitude_limited,
    "evolving to z = 3": evolving,
}
SELECTED: dict[str, Design] = {
    "above a signal-to-noise ratio, with distances": lambda rng, s: above_noise(
        rng, s, shows_distance=True
    ),
    "the same, without distances": lambda rng, s: above_noise(rng, s, shows_distance=False),
    "above one flux, with distances": lambda rng, s: above_flux(rng, s, blur=0.0),
    "above a flux that varies by 0.15 dex": lambda rng, s: above_flux(rng, s, blur=0.15),
}


KEEP_ALL = [each for each in COMPLETE.values() if each is not magnitude_limited]


def is_stopped(rng: np.random.Generator, design: Design, size: int) -> bool:
    """Whether a table of about `size` listed galaxies shows a sign of selection."""
    sample = design(rng, galaxies(rng, size if design in KEEP_ALL else 12 * size))
    rows = np.flatnonzero(sample.listed)[:size]
    gas = sample.gas[rows]
    error = sample.error[rows]
    distance = sample.distance[rows]
    if rng.random() < 0.5:  # as a journal prints it
        gas = np.sign(gas) * 10 ** np.log10(np.abs(gas)).round(2)
        error = error.round(2) if sample.in_dex else np.array([float(f"{x:.2g}") for x in error])
        distance = distance.round(1)
    columns = {"Dist": distance} if sample.shows_distance else {}
    table = Table("synthetic", pd.DataFrame(columns, index=range(len(rows))))
    entries = Measurements(gas, error, np.array(Kind.DETECTED), np.array(sample.in_dex))
    return sign_of_selection(table, "MHI", "MHI", entries, sample.lg_mass[rows]) is not None


def main() -> None:
    """Print the share of tables that are stopped, for each design and size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=300, help="for each design and bin of size")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    for title, designs in (("Complete", COMPLETE), ("Selected", SELECTED)):
        shares = {}
        for low, high in pairwise(SIZES):
            sizes = np.exp(rng.uniform(np.log(low), np.log(high), options.tables)).astype(int)
            shares[f"{low} to {high - 1}"] = {
                name: 100 * np.mean([is_stopped(rng, design, size) for size in sizes])
                for name, design in designs.items()
            }
        table = pd.DataFrame(shares)
        table.loc["all"] = table.mean()
        print(f"{title} samples: % stopped, by the number of galaxies")
        print(table.round(2).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
