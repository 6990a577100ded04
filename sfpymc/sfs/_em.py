"""Maximum-likelihood mixtures of one-dimensional Gaussians: EM, finished by Newton's method.

EM alone needs thousands of steps when components overlap. A few of its steps decide which local
maximum is approached, and damped Newton steps then reach it in about ten more.

The data are cells: a weight, a mean and a variance each. All galaxies of a cell share their
responsibilities, so the objective is a lower bound on the galaxies' own log-likelihood, and it
equals that as the cells shrink. Parameters `theta` are (ln weight, mean, ln width) for each
component in turn. The objective has the extra term W·(1 − Σ weights), with W the total weight of
the data, which makes the components' weights sum to one at a maximum without a constraint.
"""

import math

import numpy as np
from numba import njit

from sfpymc._types import Floats

_MAX_STEPS = 2000
_LN_SQRT_2PI = 0.5 * math.log(2 * math.pi)

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


@_compiled
def _objective(x: Floats, var: Floats, w: Floats, theta: Floats, responsibility: Floats) -> float:
    """Return the objective, and put the responsibilities in `responsibility`, shape (k, cells)."""
    k, n = responsibility.shape
    excess_weight = -1.0
    for j in range(k):
        ln_height = theta[3 * j] - theta[3 * j + 2]
        mean = theta[3 * j + 1]
        half_precision = 0.5 * math.exp(-2 * theta[3 * j + 2])
        excess_weight += math.exp(theta[3 * j])
        for i in range(n):
            responsibility[j, i] = ln_height - half_precision * ((x[i] - mean) ** 2 + var[i])
    value = 0.0
    for i in range(n):
        largest = responsibility[0, i]
        for j in range(1, k):
            largest = max(largest, responsibility[j, i])
        total = 0.0
        for j in range(k):
            responsibility[j, i] = math.exp(responsibility[j, i] - largest)
            total += responsibility[j, i]
        for j in range(k):
            responsibility[j, i] /= total
        value += w[i] * (largest + math.log(total) - _LN_SQRT_2PI - excess_weight)
    return value


@_compiled
def _derivatives(
    x: Floats, var: Floats, w: Floats, theta: Floats, responsibility: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the gradient, minus the Hessian (lower triangle) and EM's diagonal curvature."""
    k, n = responsibility.shape
    score = np.empty((3 * k, n))
    gradient = np.empty(3 * k)
    metric = np.empty(3 * k)
    hessian = np.zeros((3 * k, 3 * k))
    total = w.sum()
    for j in range(k):
        a = 3 * j  # a, m and t index this component's ln weight, mean and ln width
        m = 3 * j + 1
        t = 3 * j + 2
        expected = total * math.exp(theta[a])
        mean = theta[m]
        inverse_width = math.exp(-theta[t])
        # Weighted sums of 1, z, u and their products; z is the standardised value, u ≈ z² − 1.
        count = s_z = s_u = s_zz = s_zu = s_uu = 0.0
        for i in range(n):
            z = (x[i] - mean) * inverse_width
            u = z * z + var[i] * inverse_width**2 - 1
            r = responsibility[j, i]
            score[a, i] = r
            score[m, i] = r * z * inverse_width
            score[t, i] = r * u
            r *= w[i]
            count += r
            s_z += r * z
            s_u += r * u
            s_zz += r * z * z
            s_zu += r * z * u
            s_uu += r * u * u
        gradient[a] = count - expected
        gradient[m] = s_z * inverse_width
        gradient[t] = s_u
        hessian[a, a] = expected - count
        hessian[m, a] = -s_z * inverse_width
        hessian[t, a] = -s_u
        hessian[m, m] = (count - s_zz) * inverse_width**2
        hessian[t, m] = (2 * s_z - s_zu) * inverse_width
        hessian[t, t] = 2 * (s_u + count) - s_uu
        count += 1e-9  # a component that holds nothing must still have a finite step
        metric[a] = count
        metric[m] = count * inverse_width**2
        metric[t] = 2 * count
    for p in range(3 * k):
        for q in range(p + 1):
            product = 0.0
            for i in range(n):
                product += w[i] * score[p, i] * score[q, i]
            hessian[p, q] += product
    return gradient, hessian, metric


@_compiled
def _solve(gradient: Floats, hessian: Floats, metric: Floats, damping: float, step: Floats) -> bool:
    """Solve (hessian + damping·metric)·step = gradient; False unless it is positive definite."""
    # A Cholesky factorisation, written out because LAPACK's calls cost more for so few rows.
    n = len(step)
    lower = np.empty((n, n))
    for p in range(n):
        step[p] = gradient[p]
        for q in range(p + 1):
            rest = hessian[p, q] + (damping * metric[p] if p == q else 0.0)
            for r in range(q):
                rest -= lower[p, r] * lower[q, r]
            if q < p:
                lower[p, q] = rest / lower[q, q]
                step[p] -= lower[p, q] * step[q]
            elif rest > 0:
                lower[p, p] = math.sqrt(rest)
            else:
                return False
        step[p] /= lower[p, p]
    for p in range(n - 1, -1, -1):
        for q in range(p + 1, n):
            step[p] -= lower[q, p] * step[q]
        step[p] /= lower[p, p]
    return True


@_compiled
def _em_step(
    theta: Floats, gradient: Floats, metric: Floats, total: float, min_ln_width: float
) -> None:
    """Take EM's step in place; its sufficient statistics are those of the gradient."""
    for a in range(0, len(theta), 3):
        shift = gradient[a + 1] / metric[a + 1]
        variance = math.exp(2 * theta[a + 2]) * (1 + gradient[a + 2] / metric[a]) - shift**2
        theta[a] = math.log(metric[a] / total)
        theta[a + 1] += shift
        theta[a + 2] = max(0.5 * math.log(max(variance, 1e-300)), min_ln_width)


@_compiled
def _maximise_one(
    x: Floats, var: Floats, w: Floats, theta: Floats, min_ln_width: float, em_steps: int, tol: float
) -> tuple[float, bool]:
    """Move `theta` to a local maximum. Return its value, and whether it converged."""
    size = len(theta)
    responsibility = np.empty((size // 3, len(x)))
    step = np.empty(size)
    trial = np.empty(size)
    value = _objective(x, var, w, theta, responsibility)
    damping = 1e-2
    for iteration in range(_MAX_STEPS):
        gradient, hessian, metric = _derivatives(x, var, w, theta, responsibility)
        if iteration < em_steps:
            _em_step(theta, gradient, metric, w.sum(), min_ln_width)
            value = _objective(x, var, w, theta, responsibility)
            continue
        for t in range(2, size, 3):
            if theta[t] <= min_ln_width and gradient[t] < 0:  # a width at its minimum stays
                gradient[t] = 0.0
                hessian[t, t] += 1e12 * metric[t]
        while True:
            if damping > 1e12:
                return value, False
            if _solve(gradient, hessian, metric, damping, step):
                gain = 0.0
                shrink = 1.0  # no step moves a mean by over a width, or a logarithm by over 1
                for p in range(size):
                    gain += gradient[p] * step[p]
                    scale = math.exp(-theta[p + 1]) if p % 3 == 1 else 1.0
                    shrink = max(shrink, abs(step[p]) * scale)
                # A damped step understates the remaining gain, so it gets a stricter test.
                if gain * max(1.0, 1e3 * min(damping, 1.0)) < tol:
                    return value, True
                for p in range(size):
                    trial[p] = theta[p] + step[p] / shrink
                    if p % 3 == 2:
                        trial[p] = max(trial[p], min_ln_width)
                trial_value = _objective(x, var, w, trial, responsibility)
                if trial_value > value:
                    break
            damping *= 4
        for p in range(size):
            theta[p] = trial[p]
        value = trial_value
        damping = max(damping / 5, 1e-10)
    return value, False


@_compiled
def maximise(
    x: Floats,
    var: Floats,
    weights: Floats,
    thetas: Floats,
    min_ln_width: float,
    em_steps: int,
    tol: float,
) -> tuple[Floats, Floats]:
    """Fit one mixture for each row of `weights` (fits, cells), from and into `thetas` (fits, 3k).

    Returns each fit's log-likelihood, and 1 where it converged to within `tol` of a maximum.
    """
    values = np.empty(len(thetas))
    converged = np.empty(len(thetas))
    x_used = np.empty(len(x))
    var_used = np.empty(len(x))
    w_used = np.empty(len(x))
    for fit in range(len(thetas)):
        n = 0
        for i in range(len(x)):
            if weights[fit, i] > 0:
                x_used[n] = x[i]
                var_used[n] = var[i]
                w_used[n] = weights[fit, i]
                n += 1
        values[fit], converged[fit] = _maximise_one(
            x_used[:n], var_used[:n], w_used[:n], thetas[fit], min_ln_width, em_steps, tol
        )
    return values, converged
