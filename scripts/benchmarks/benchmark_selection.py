"""Time one evaluation with its gradient, with a selection on one variable and without it."""

import argparse
import time
from dataclasses import replace

import numpy as np

import sfpymc as sf
from sfpymc.catalog import Kind, Measurements, Selection
from sfpymc.model.mode import find_modes

MODELS = {
    "gamma with outliers": sf.ModelSpec(zeros="none"),
    "log-normal": sf.ModelSpec(lognormal=True, outliers=False, zeros="none"),
}
ERRORS = {"0.06 dex": (0.06, True), "0.2 dex": (0.2, True), "a fifth of the limit": (0.2, False)}


def survey(size: int, variables: int, error: float, in_dex: bool) -> sf.Catalog:
    """Return a synthetic survey with a flux limit on its first variable."""
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, 8 * size)
    scatter = rng.normal(0, 0.25, (len(x), 1)) + rng.normal(0, 0.25, (len(x), variables))
    true = 10 ** (9.5 + 0.4 * x[:, None] + scatter)
    limit = 10**10.2 * rng.uniform(0.01, 1, (len(x), 1)) ** (2 / 3)
    errors = np.broadcast_to(error if in_dex else error * limit, true.shape)
    noise = errors * rng.standard_normal(true.shape)
    seen = true * 10**noise if in_dex else true + noise
    kept = np.flatnonzero(seen[:, 0] > limit[:, 0])[:size]
    above = np.where(np.arange(variables) == 0, limit, np.nan)
    return sf.Catalog(
        ["MHI", "MH2", "Mdust"][:variables],
        10 + x[kept],
        Measurements(seen[kept], errors[kept], Kind.DETECTED, in_dex),
        selection=Selection(above[kept]),
    )


def seconds(catalog: sf.Catalog, spec: sf.ModelSpec) -> list[float]:
    """Return the least time of an evaluation at the mode, without the selection and with it."""
    values = find_modes(catalog, spec.for_catalog(catalog))[0].values
    jobs = []
    for own in (replace(catalog, selection=None), catalog):
        flat = sf.inference.FlatModel(sf.build_model(own, spec))
        jobs.append((flat.logp_and_gradient(), flat.position(values)))
    times = np.empty((200, 2))
    for trial, which in np.ndindex(times.shape):
        function, position = jobs[which]
        start = time.perf_counter()
        function(position)
        times[trial, which] = time.perf_counter() - start
    return times.min(axis=0).tolist()


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=3000)
    parser.add_argument("--variables", type=int, nargs="+", default=[1, 3])
    options = parser.parse_args()
    print("| Variables | Model | Errors | Without, ms | Added |\n|---|---|---|---|---|")
    for variables in options.variables:
        for model, spec in MODELS.items():
            for errors, settings in ERRORS.items():
                plain, selected = seconds(survey(options.size, variables, *settings), spec)
                cells = f"{variables} | {model} | {errors} | {1e3 * plain:.2f}"
                print(f"| {cells} | {selected / plain - 1:.0%} |", flush=True)


if __name__ == "__main__":
    main()
