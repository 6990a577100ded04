"""What expectation propagation costs a sampler in effective samples, at three variables.

    python scripts/studies/propagation_gradient.py [--size 400] [--draws 2000]

Three variables are normally summed exactly. Here one synthetic survey is sampled twice: with that
sum, and with expectation propagation forced. The sampler is plain Hamiltonian Monte Carlo with the
same random numbers both times, so that chance makes less of the difference than it would with NUTS.
"""

import argparse
from unittest import mock

import arviz as az
import numpy as np
import pandas as pd

import sfpymc as sf
from sfpymc.inference.approximation import Gaussian
from sfpymc.likelihood._kernel import batches
from sfpymc.likelihood.quadrature.in_model import rule_of, set_rule
from sfpymc.likelihood.symbolic import Inputs

STEP = 0.2  # in standard deviations of the Gaussian approximation
LEAPFROGS = 8


def sample(flat: sf.inference.FlatModel, guess: Gaussian, draws: int) -> dict[str, float]:
    """Run one chain from the mode, and return its figures."""
    rng = np.random.default_rng(0)
    function = flat.logp_and_gradient()
    size = len(guess.centre)
    axes = guess.position(np.eye(size)) - guess.centre

    def at(x: np.ndarray) -> tuple[float, np.ndarray]:
        logp, gradient = function(guess.centre + x @ axes)
        return float(logp), axes @ gradient

    chain = np.empty((draws, size))
    energy_errors = np.empty(draws)
    x = np.zeros(size)
    logp, gradient = at(x)
    for draw in range(draws):
        momentum = rng.standard_normal(size)
        step = STEP * rng.uniform(0.5, 1.5)
        energy = momentum @ momentum / 2 - logp
        new_x = x
        new_gradient = gradient
        for _ in range(LEAPFROGS):
            momentum = momentum + step / 2 * new_gradient
            new_x = new_x + step * momentum
            new_logp, new_gradient = at(new_x)
            momentum = momentum + step / 2 * new_gradient
        energy_errors[draw] = np.nan_to_num(momentum @ momentum / 2 - new_logp - energy, nan=1e9)
        if rng.exponential() > energy_errors[draw]:
            x = new_x
            logp = new_logp
            gradient = new_gradient
        chain[draw] = x
    effective = [float(az.ess(column[None])) for column in (chain @ axes).T]
    return {
        "acceptance": np.exp(-np.maximum(energy_errors, 0)).mean(),
        "divergences": np.count_nonzero(energy_errors > 1000),
        "median effective samples": np.median(effective),
        "fewest effective samples": np.min(effective),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=400)
    parser.add_argument("--draws", type=int, default=2000)
    args = parser.parse_args()
    with mock.patch.object(batches, "is_needed", return_value=True):
        flat = sf.inference.FlatModel(sf.build_model(sf.synthetic_survey(args.size)))
    quadrature = sf.inference.Quadrature(flat)
    guess = sf.inference.Target.locate(flat, quadrature, np.random.default_rng(1)).guess
    inputs = Inputs.of(quadrature.nodes[0].inputs)
    exact = rule_of(inputs)
    rows = {}
    for name, rule in {"exact sum": exact, "propagation": exact.always_propagated()}.items():
        set_rule(inputs, rule)
        at_mode = float(flat.logp_and_gradient()(guess.centre)[0])
        rows[name] = {"log posterior at the mode": at_mode} | sample(flat, guess, args.draws)
    print(pd.DataFrame(rows).to_string(float_format="%.3f"))


if __name__ == "__main__":
    main()
