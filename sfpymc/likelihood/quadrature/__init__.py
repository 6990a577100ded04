"""All that decides where the likelihood's quadrature nodes go, and when there are enough.

- `tolerances` is the one table of how accurate each integral must be.
- `refinement` is the one loop that adds nodes until a tolerance is met.
- `rules` places the nodes, from the measurements alone or for known parameters.
- `integral` is the converged integral at given parameters.
- `sampled` checks expectation propagation, which sums more than three variables.
- `latent` integrates over a galaxy's latents too, such as its true stellar mass.
- `conditional` gives each galaxy's true values, for predictions.
- `searching` is the rule of a quick fit at the mode.
- `checking` compares a fixed rule with the converged integral, and improves it.
- `in_model` does so for the rule and the latent nodes that a PyMC model holds.
- `policy` says when a fit does that.
"""
