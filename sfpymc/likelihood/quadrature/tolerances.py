"""How accurate each integral must be. All but the last two are in ln likelihood."""

# The largest error that a fit accepts for any one galaxy.
GALAXY = 0.01

# How much the error of the total over all galaxies may vary between draws (a standard deviation).
TOTAL = 0.05

# The largest error of the total over all galaxies in a quick fit at the mode.
SEARCH = 0.3

# How well two successive rules must agree for the finer one to count as the exact integral.
CONVERGED = 3e-4

# By how much expectation propagation may differ from importance sampling, and still be trusted.
PROPAGATED = 0.004

# The largest standard error with which importance sampling still counts as the exact integral.
SAMPLING_ERROR = 0.003

# How well two rules must agree along one axis of the latents: at given parameters, and in a fit.
LATENT = 0.001
LATENT_IN_FIT = 0.002

# The same for the nodes of a prediction.
PREDICTION = 0.01

# A part of a galaxy's likelihood that holds less than this share of it need not converge.
NEGLIGIBLE_SHARE = 1e-6

# If the correlation matrix has an eigenvalue below this, two rules can agree and both be wrong.
SMALLEST_EIGENVALUE = 5e-6
