"""The outcome of `evolve`, as tables with uncertainty bands."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sfpymc._summary import BANDS, summarize
from sfpymc._types import Floats
from sfpymc.evolution.curves import Curves
from sfpymc.evolution.histories import Downsizing, GasTable, History, equilibrium
from sfpymc.evolution.relations import GYR, Relations
from sfpymc.evolution.solver import Tracks

SEQUENCES = {"sfs": "SFR", "ngs": "MHI", "mgs": "MH2"}
# Tacconi et al. (2018) measure t_dep ∝ (1 + z)^−0.62 on the SFS, from z = 0 to 4.
TACCONI_EXPONENT, TACCONI_LIMIT = -0.62, 4.0
_SFS_GROWTH = 2.5  # the observed SFS ∝ (1 + z)^2.5 that Feldmann (2020) assumes


@dataclass(frozen=True, eq=False, repr=False)
class Evolution:
    """Tracks and sequences through cosmic time.

    In each table a column `X` is the solution at the median parameters. With posterior draws, the
    columns `X_q025`, `X_q16`, `X_q84` and `X_q975` are its bands.

    Attributes
    ----------
    z
        The redshifts, falling.
    solution
        All the arrays. On their last axis, and in a fitted `history`, the solution at the median
        parameters comes first and the draws follow.
    """

    history: History
    relations: Relations
    z: Floats
    mass_range: tuple[float, float]
    solution: Tracks

    def tracks(self, only: ArrayLike | None = None) -> pd.DataFrame:
        """Return a row for each track and redshift, in Msun, Msun/yr and Gyr.

        `only` lists the positions, from 0, of the tracks that are wanted.
        """
        every, history = self.solution, self.history
        chosen = np.arange(len(every.s)) if only is None else np.atleast_1d(only)
        tracks, index = every if only is None else every.take(chosen), chosen.repeat(len(self.z))
        if isinstance(history, GasTable):
            keys = {"track": np.array(history.names)[index]}
        else:
            keys = {"track": index, "s": every.s[index, 0]}
        for name, x in {"z": self.z, "time_gyr": tracks.time}.items():
            keys[name] = np.tile(x, len(tracks.s))
        values = {
            "Mstar": tracks.mass,
            "SFR": tracks.sfr,
            "MHI": tracks.mhi,
            "MH2": tracks.mh2,
            "Mgas": tracks.gas,
            "tdep_H2_gyr": tracks.depletion_time,
        }
        return _table(keys, {name: x.swapaxes(0, 1) for name, x in values.items()})

    def sequences(self) -> pd.DataFrame:
        """Return lg SFR, lg MHI and lg MH2 at each redshift, every 0.1 dex in stellar mass."""
        return self._sequences.copy()

    @cached_property
    def _sequences(self) -> pd.DataFrame:
        low, high = self.mass_range
        lg_mass = np.arange(np.floor(10 * low) - 3, np.ceil(10 * high) + 4) / 10
        keys = {"z": np.repeat(self.z, len(lg_mass)), "lg_mass": np.tile(lg_mass, len(self.z))}
        return _table(keys, {f"lg_{SEQUENCES[n]}": c.at(lg_mass) for n, c in self._curves.items()})

    def slopes(self) -> pd.DataFrame:
        """Return the three slopes at each redshift, and the range of lg M* behind them."""
        low, high = self._curves["sfs"].covered(self.mass_range)
        keys = {"z": self.z, "lg_mass_low": low[:, 0], "lg_mass_high": high[:, 0]}
        return _table(keys, self._slopes)

    def depletion(self) -> pd.DataFrame:
        """Return t_dep,H2 in Gyr on the model's SFS, in the middle of the mass range.

        Two scalings start from its value at the lowest redshift: `tacconi_2018`, (1 + z)^−0.62;
        and `observed_sfs`, the depletion law on an SFS that rises as (1 + z)^2.5.
        """
        time = self._depletion_time
        table = _table({"z": self.z}, {"tdep_H2_gyr": time})
        if table.empty:
            return table.assign(tacconi_2018=np.empty(0), observed_sfs=np.empty(0))
        last = table.iloc[-1]
        growth = (1 + table["z"]) / (1 + last["z"])
        alpha = np.median(self.relations.depletion.reciprocal().alpha)
        return table.assign(
            tacconi_2018=last["tdep_H2_gyr"] * growth**TACCONI_EXPONENT,
            observed_sfs=last["tdep_H2_gyr"] * growth ** (_SFS_GROWTH * alpha / (1 - alpha)),
        )

    def summary(self) -> pd.DataFrame:
        """Return the sequences at the lowest redshift, the trends, and the history's parameters.

        `sfs_exponent` and `tdep_exponent` are n in (1 + z)^n, by least squares up to z = 4.
        """
        rows = {name: x[-1] for name, x in self._slopes.items()}
        middle = {name: c.at(self.lg_mass)[:, 0] for name, c in self._curves.items()}
        rows |= {f"lg_{SEQUENCES[name]}": x[-1] for name, x in middle.items()}
        rows["tdep_H2_gyr"] = self._depletion_time[-1]
        if np.count_nonzero(near := self.z <= TACCONI_LIMIT) > 1:
            x = np.log10(1 + self.z[near])
            weights = (x - x.mean()) / np.sum((x - x.mean()) ** 2)
            rows["sfs_exponent"] = weights @ middle["sfs"][near]
            rows["tdep_exponent"] = weights @ np.log10(self._depletion_time[near])
        if isinstance(self.history, Downsizing):
            rows |= {name: np.atleast_1d(x) for name, x in vars(self.history).items()}
        draws = {name: x[1:] if len(x) > 1 else x for name, x in rows.items()}
        return summarize({name: x for name, x in draws.items() if np.isfinite(x).all()})

    def notes(self) -> list[str]:
        """Return what a reader must know about where the tracks reach."""
        slopes, (low, high), notes = self.slopes(), self.mass_range, []
        span = f"lg M* = {low:g} to {high:g}"
        if absent := len(self.z) - len(slopes):
            notes.append(f"At {absent} redshifts the tracks span no part of {span}: no slopes.")
        if partial := np.sum((slopes["lg_mass_low"] > low) | (slopes["lg_mass_high"] < high)):
            notes.append(f"At {partial} redshifts the slopes come from only a part of {span}.")
        return notes

    @property
    def name(self) -> str:
        """The kind of history, as a title."""
        kinds: dict[type, str] = {Downsizing: "Downsizing", GasTable: "Gas table"}
        other = "Equilibrium" if self.history is equilibrium else "Custom history"
        return kinds.get(type(self.history), other)

    @property
    def lg_mass(self) -> float:
        """The middle of the mass range, where normalisations are quoted."""
        return sum(self.mass_range) / 2

    @cached_property
    def _curves(self) -> dict[str, Curves]:
        tracks = self.solution
        values = {"sfs": tracks.sfr, "ngs": tracks.mhi, "mgs": tracks.mh2}
        return {name: Curves(tracks.mass, y) for name, y in values.items()}

    @cached_property
    def _slopes(self) -> dict[str, Floats]:
        return {f"{name}_slope": c.line(self.mass_range)[0] for name, c in self._curves.items()}

    @property
    def _depletion_time(self) -> Floats:
        sfr, mh2 = (self._curves[name].at(self.lg_mass)[:, 0] for name in ("sfs", "mgs"))
        return 10 ** (mh2 - sfr) / GYR

    def __repr__(self) -> str:
        _, tracks, draws = self.solution.mass.shape
        bands = f", {draws - 1:,} posterior draws" if draws > 1 else ""
        span = f"from z = {self.z[0]:g} to {self.z[-1]:g}"
        return f"<Evolution, {self.name.lower()}: {tracks:,} tracks {span}{bands}>"

    def __str__(self) -> str:
        table = self.summary().to_string(index=False, float_format="%.3f")
        return "\n".join([repr(self)[1:-1], table, *self.notes()])

    def _repr_html_(self) -> str:
        table = self.summary().to_html(index=False, border=0, float_format="%.3f")
        return f"<p>{escape(' '.join([repr(self)[1:-1] + '.', *self.notes()]))}</p>{table}"


def _table(keys: Mapping[str, np.ndarray], values: Mapping[str, Floats]) -> pd.DataFrame:
    """Tabulate arrays (..., draw), without the rows that some draw's tracks do not reach."""
    columns = {name: x[..., 0].ravel() for name, x in values.items()}
    for name, x in values.items():
        if x.shape[-1] > 1:
            # The nearest rank, because a depletion time can be infinite. NaN is sorted last.
            ordered = np.sort(x[..., 1:])  # several times quicker than np.quantile
            ranks = np.around(np.array([*BANDS.values()]) * (ordered.shape[-1] - 1)).astype(int)
            bands = np.where(np.isnan(ordered[..., -1:]), np.nan, ordered[..., ranks])
            bands = bands.reshape(-1, len(BANDS)).T
            columns |= {f"{name}_{band}": y for band, y in zip(BANDS, bands, strict=True)}
    return pd.DataFrame({**keys, **columns}).dropna().reset_index(drop=True)
