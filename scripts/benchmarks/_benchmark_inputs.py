"""The input that the benchmarks time things on."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _timing import command_line, timed_command

import sfpymc as sf

# (small, ten times the usual size)
SIZES = {
    "survey": (300, 10_000),
    "points": (300, 10_000),
    "simulation": (3000, 300_000),
    "box": (30, 215),  # its side in Mpc/h
    "posterior": (100, 12_000),
    "bands": (20, 2000),  # the draws that are evolved
    "history": (20, 2000),  # tracks
}


class Inputs:
    """Input of one size. Each file is made when first needed, and kept in a folder."""

    def __init__(self, folder: Path, *, large: bool) -> None:
        self.folder = folder / ("large" if large else "small")
        self.folder.mkdir(parents=True, exist_ok=True)
        self.size = {name: sizes[large] for name, sizes in SIZES.items()}

    def survey(self) -> Path:
        return self._table("survey", lambda size: sf.synthetic_survey(size).to_frame())

    def points(self) -> Path:
        """A table for a regression, with limits in y."""

        def make(size: int) -> pd.DataFrame:
            true, x, y = np.random.default_rng(0).normal(0, [[1], [0.3], [0.5]], (3, size))
            y += 2 * true
            return pd.DataFrame({"x": true + x, "y": y.clip(0), "x_error": 0.3, "y_upper": y < 0})

        return self._table("points", make)

    def simulation(self) -> Path:
        return self._table("simulation", lambda size: sf.sfs.mock_sequence(size, seed=0))

    def box(self) -> Path:
        return self._table("box", lambda side: sf.sfs.mock_haloes(side, seed=0))

    def history(self) -> Path:
        def make(tracks: int) -> pd.DataFrame:
            track, time = np.mgrid[:tracks, 0.1:13.8:100j].reshape(2, -1)
            gas = sf.evolution.Downsizing(4, 2, index=0.7)(time, 10 ** (8 + 4 * track / tracks))
            return pd.DataFrame({"track": track.astype(int), "time_gyr": time, "Mgas": gas})

        return self._table("history", make)

    def truth(self) -> Path:
        """A table of true values, without errors."""
        fit = sf.analysis.shipped_fit
        size = self.size["survey"]
        return self._table("truth", lambda _: sf.analysis.mock(fit(), size, seed=0).true)

    def catalog(self) -> "sf.Catalog":
        return sf.read_catalog(self.survey())

    def fitted(self) -> Path:
        """The folder of the survey's fit, which the row `sfpymc fit` leaves behind."""
        if not (self.folder / "fit/posterior.nc").exists():
            command = ["fit", self.survey(), "--seed", 1, *self.out("fit")]
            subprocess.run(command_line(command), stdout=subprocess.DEVNULL, check=False)
        return self.folder / "fit"

    def selected(self) -> Path:
        """A fit of a table that lists only the galaxies with an SFR above 1."""
        if not (path := self.folder / "selected.nc").exists():
            rng = np.random.default_rng(0)
            mass = rng.uniform(9, 11, 4 * self.size["survey"])
            sfr = rng.normal(0.7 * (mass - 10), 0.35)
            table = pd.DataFrame({"lgMstar": mass, "lgSFR": sfr, "e_lgSFR": 0.1})
            listed = table[sfr > 0].head(self.size["survey"])
            columns = {"column": "lgSFR", "log": True, "error": "e_lgSFR", "selected_above": 0}
            catalog = sf.read_catalog(listed, columns={"SFR": columns})
            sf.fit(catalog, seed=1, progress=False).save(path)
        return path

    def rivals(self) -> list[Path]:
        """That fit and a copy, since a comparison's cost does not depend on the model."""
        return [self.fitted(), shutil.copy(self.fitted() / "posterior.nc", self.folder / "copy.nc")]

    def posterior(self, draws: int) -> Path:
        """The shipped fit, with its draws cut or repeated to this number."""
        if not (path := self.folder / f"{draws}-draws.nc").exists():
            tree = sf.analysis.shipped_fit().tree
            posterior = tree["posterior"].to_dataset()
            kept = np.arange(draws // posterior.sizes["chain"])
            repeated = posterior.isel(draw=kept % posterior.sizes["draw"])
            tree["posterior"] = repeated.assign_coords(draw=kept).drop_encoding()
            sf.Fit(tree).save(path)
        return path

    def xgass_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Random numbers in the columns of the xGASS and xCOLD GASS tables."""
        rng = np.random.default_rng(0)
        n = self.size["survey"]
        mass = rng.uniform(9, 11, n)
        sfr = 10 ** rng.normal(0, 0.5, n)
        z = rng.uniform(0, 0.05, n)
        atomic = {"GASS": np.arange(n), "lgMstar": mass, "zSDSS": z, "zHI": z, "SFR_best": sfr}
        atomic |= {"SFRerr_best": rng.uniform(0.05, 0.2, n), "lgMHI": rng.normal(9.5, 0.4, n)}
        flags = ("HIsrc", "HI_FLAG", "SFRcase_best", "env_code_B")
        atomic |= {name: rng.integers(1, 5, n) for name in flags}
        gas = rng.normal(9, 0.4, n)
        molecular = {"ID": np.arange(n) + n // 20, "LOGMSTAR": mass, "Z_SDSS": z, "LOGMH2": gas}
        molecular |= {"LIM_LOGMH2": gas, "FLAG_CO": rng.integers(1, 3, n), "LCO_COR": 1e8}
        molecular |= {"LCO_COR_ERR": 1e7, "LOGSFR_BEST": np.log10(sfr), "LOGSFR_ERR": 0.1}
        return pd.DataFrame(atomic), pd.DataFrame(molecular).iloc[::2]

    def out(self, name: str = "out") -> list[object]:
        return ["--out", self.folder / name, "--overwrite"]

    def _table(self, name: str, make: Callable[[int], pd.DataFrame]) -> Path:
        if not (path := self.folder / f"{name}.csv").exists():
            make(self.size.get(name, 0)).to_csv(path, index=False)
        return path


def sampled_function(catalog: sf.Catalog, spec: sf.ModelSpec | None = None) -> partial:
    """Return the call that NUTS makes, at the mode and with the quadrature refined as in a fit."""
    flat = sf.inference.FlatModel(sf.build_model(catalog, spec))
    rng = np.random.default_rng(1)
    target = sf.inference.Target.locate(flat, sf.inference.Quadrature(flat), rng)
    target.quadrature.prepare(target.guess.position(rng.standard_normal((100, len(flat.start)))))
    return partial(flat.logp_and_gradient(), target.guess.centre)


def timed_fit(table: pd.DataFrame, *options: object) -> tuple[float, float, "sf.Fit"]:
    """Run `sfpymc fit` on a table. Return its wall time in s, its peak memory in MB and the fit."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.to_csv(folder / "table.csv", index=False)
        cost = timed_command(["fit", folder / "table.csv", *options, "--out", folder / "fit"])
        return *cost, sf.load(folder / "fit")
