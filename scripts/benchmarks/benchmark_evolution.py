"""Time 200 tracks × 200 draws in one system against one `solve_ivp` call a track.

    python scripts/benchmarks/benchmark_evolution.py [--sample 200]

The peer is the equation as a careful user would write it: ln M* against ln t from a tiny seed,
in scalar arithmetic. It runs on a random sample of the 40,000 tracks, and its time is scaled up.
Each solver gets the loosest tolerance that meets the same accuracy. Errors are against the peer at
a tolerance of 1e-12, from a far smaller and earlier seed. Times are CPU seconds on one thread.
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from astropy.cosmology import Planck18
from scipy.integrate import solve_ivp
from threadpoolctl import threadpool_limits

from sfpymc import evolution

TRACKS = DRAWS = 200
ACCURACY = 1e-6
S = np.geomspace(1e9, 1e12, TRACKS)
TIME = Planck18.age(np.linspace(6, 0, 61)).value


def one_track(
    parameters: list[float], *, method: str, tolerance: float, start: float = 1e-3
) -> np.ndarray:
    """Return M* at `TIME`, from a seed of 1e-7 Msun at 1e-3 Gyr or a smaller one before."""
    s, tau, t0, alpha, beta, ratio, tilt = parameters

    def rate(ln_time: float, state: np.ndarray) -> list[float]:
        now = math.exp(ln_time)
        m = math.exp(min(max(state[0], -80), 20))
        gas = s * (now / tau * math.exp(1 - now / tau)) ** 2
        sfr = (gas / (1 + ratio * m**tilt) / (1e9 * t0 * m**beta)) ** (1 / (1 + alpha))
        return [0.1 * now * sfr / m]

    ln_time = np.log(TIME)
    seed = [math.log(1e-5 * start**4)]
    span = math.log(start), ln_time[-1]
    found = solve_ivp(rate, span, seed, method, ln_time, rtol=1e-13, atol=tolerance)
    return 1e10 * np.exp(found.y[0])


def timed(
    name: str,
    work: Callable[[float], np.ndarray],
    tolerances: list[float],
    *,
    exact: np.ndarray,
    scale: float = 1.0,
) -> float:
    """Print and return the time at the first tolerance that is accurate enough."""
    for tolerance in tolerances:
        start = time.process_time()
        mass = work(tolerance)
        seconds = (time.process_time() - start) * scale
        if (error := np.abs(mass / exact - 1).max()) <= ACCURACY:
            print(
                f"{name:<24} tolerance {tolerance:.0e} {seconds:8.2f} s   worst error {error:.1e}"
            )
            return seconds
    raise SystemExit(f"{name}: the error exceeds {ACCURACY:g}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=200, help="tracks that the peer solves")
    count = parser.parse_args().sample

    relations = evolution.fitted_relations(draws=DRAWS)
    history = evolution.fit_downsizing(relations)
    law = relations.depletion
    ngs = relations.ngs
    mgs = relations.mgs
    assert ngs and mgs
    ratio = 1.36 * 10 ** (ngs.lg_peak - mgs.lg_peak)
    tilt = ngs.slope - mgs.slope
    columns = S[:, None], history.peak_time(S[:, None]), law.t0, law.alpha, law.beta, ratio, tilt
    chosen = np.random.default_rng(0).choice(TRACKS * DRAWS, count, replace=False)
    sample = np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, 7)[chosen].tolist()
    exact = np.array(
        [one_track(row, method="LSODA", tolerance=1e-12, start=1e-5) for row in sample]
    )

    def together(tolerance: float) -> np.ndarray:
        tracks = evolution.solve(history, relations, s=S, time=TIME, tolerance=tolerance)
        return tracks.mass.reshape(len(TIME), -1).T[chosen]

    def apart(tolerance: float, method: str) -> np.ndarray:
        return np.array([one_track(row, method=method, tolerance=tolerance) for row in sample])

    default = timed("one system, default", together, [1e-7], exact=exact)
    ours = timed("one system", together, [1e-3, 1e-4, 1e-5, 1e-6], exact=exact)
    peer = min(
        timed(
            f"a call a track, {method}",
            partial(apart, method=method),
            [1e-6, 1e-7, 1e-8, 1e-9, 1e-10],
            exact=exact,
            scale=TRACKS * DRAWS / count,
        )
        for method in ("RK45", "DOP853", "LSODA")
    )
    print(f"With errors under {ACCURACY:g}, one system is {peer / ours:.0f}× faster than the")
    print(f"fastest peer, and {peer / default:.0f}× at its default tolerance.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
