"""The bins' fits gathered into arrays over the bootstrap, and the tables made from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sfpymc._types import Floats, Ints
from sfpymc.sfs.mixture import BinFit
from sfpymc.sfs.sequence import INTERMEDIATE, LABELS, LOW, SFS, label_components


@dataclass(frozen=True)
class Track:
    """The mixtures that BIC chose, labelled. Row 0 is the data, and the rest are replicates."""

    fits: Sequence[BinFit]
    components: Floats  # (rows, bins, components, [weight, mean, width])
    labels: Ints  # (rows, bins, components)
    unmeasurable: Floats  # (rows, bins)

    @classmethod
    def follow(cls, fits: Sequence[BinFit], **rule: float) -> "Track":
        """Label the components; `rule` is that of `label_components`."""
        components = np.stack([fit.chosen for fit in fits], axis=1)
        unmeasurable = np.stack([fit.unmeasurable for fit in fits], axis=1)
        return cls(fits, components, label_components(components, **rule), unmeasurable)

    def sfs(self) -> Floats:
        """Return the sequence's weight, mean and width, (3, rows, bins); NaN where it is lost."""
        chosen = (self.labels == SFS)[..., None]
        values = np.where(chosen, self.components, 0).sum(axis=2)
        return np.moveaxis(np.where(chosen.any(axis=2), values, np.nan), -1, 0)

    def fraction(self, label: int) -> Floats:
        """Return the fraction of all a bin's galaxies with this label, shape (rows, bins)."""
        share = np.where(self.labels == label, self.components[..., 0], 0).sum(axis=2)
        return share * (1 - self.unmeasurable)

    def quiescent(self) -> Floats:
        """Return the fraction below the sequence or unmeasurably low, shape (rows, bins)."""
        return self.fraction(LOW) + self.fraction(INTERMEDIATE) + self.unmeasurable

    def bin_table(self, lg_mass: pd.Series) -> pd.DataFrame:
        """Return one row a fitted bin, indexed like `lg_mass`."""
        _, mean, width = self.sfs()
        bic = np.array([[mixture.bic for mixture in fit.mixtures] for fit in self.fits])
        columns: dict[str, np.ndarray] = {"n_components": bic.argmin(axis=1) + 1}
        columns |= {f"bic_{k + 1}": values for k, values in enumerate(bic.T)}
        quantities = {"lg_sfr": mean + lg_mass.to_numpy(), "width": width}
        quantities |= {f"f_{name}": self.fraction(label) for label, name in enumerate(LABELS)}
        for name, values in (quantities | {"f_quiescent": self.quiescent()}).items():
            columns |= {name: values[0], f"e_{name}": _error(values)}
        columns["e_f_unmeasurable"] = _error(self.unmeasurable)
        return pd.DataFrame(columns, index=lg_mass.index)

    def component_table(self, lg_mass: pd.Series) -> pd.DataFrame:
        """Return one row a component of each bin's best mixture."""
        sfs = self.sfs()
        rows = []
        for b, (fit, (number, mass)) in enumerate(zip(self.fits, lg_mass.items(), strict=True)):
            for j, label in enumerate(self.labels[0, b, : fit.same_size.shape[1]]):
                # Only the sequence has a counterpart in replicates with another number of
                # components, so the others' errors are for the chosen number.
                draws = sfs[:, :, b].T if label == SFS else fit.same_size[:, j]
                (weight, mean, width), (e_weight, e_mean, e_width) = draws[0], _error(draws)
                values = mean + mass, mean, e_mean, width, e_width, weight, e_weight
                rows.append((number, mass, LABELS[label], *values))
        names = "bin lg_mass label lg_sfr mean e_mean width e_width weight e_weight"
        return pd.DataFrame(rows, columns=names.split())


def _error(values: Floats) -> Floats:
    """Return the scatter of the replicates that have a value, where the data have one."""
    known = ~np.isnan(values[1:])
    usable = (known.sum(axis=0) > 1) & ~np.isnan(values[0])
    error = np.full(values.shape[1], np.nan)
    error[usable] = np.nanstd(values[1:, usable], axis=0, ddof=1)
    return error
