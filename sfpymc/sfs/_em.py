"""Maximum-likelihood mixtures of one-dimensional Gaussians: EM, finished by Newton's method.

EM alone needs thousands of steps when components overlap. A few of its steps choose the hill,
and damped Newton steps then reach the top in about ten more.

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
_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


@_kernel
def _objective(x: Floats, var: Floats, w: Floats, theta: Floats, share: Floats) -> float:
    """Return the objective, and put the responsibilities in `share`, shape (k, cells)."""
    k, n = share.shape
    surplus = -1.0
    for j in range(k):
        height, mean = theta[3 * j] - theta[3 * j + 2], theta[3 * j + 1]
        half_precision = 0.5 * math.exp(-2 * theta[3 * j + 2])
        surplus += math.exp(theta[3 * j])
        for i in range(n):
            share[j, i] = height - half_precision * ((x[i] - mean) ** 2 + var[i])
    value = 0.0
    for i in range(n):
        top = share[0, i]
        for j in range(1, k):
            top = max(top, share[j, i])
        total = 0.0
        for j in range(k):
            share[j, i] = math.exp(share[j, i] - top)
            total += share[j, i]
        for j in range(k):
            share[j, i] /= total
        value += w[i] * (top + math.log(total) - _LN_SQRT_2PI - surplus)
    return value


@_kernel
def _derivatives(
    x: Floats, var: Floats, w: Floats, theta: Floats, share: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the gradient, minus the Hessian (lower triangle) and EM's diagonal curvature."""
    k, n = share.shape
    score = np.empty((3 * k, n))
    gradient, metric, hessian = np.empty(3 * k), np.empty(3 * k), np.zeros((3 * k, 3 * k))
    total = w.sum()
    for j in range(k):
        a, m, t = 3 * j, 3 * j + 1, 3 * j + 2
        expected, mean, inverse = total * math.exp(theta[a]), theta[m], math.exp(-theta[t])
        count = s_z = s_u = s_zz = s_zu = s_uu = 0.0
        for i in range(n):
            z = (x[i] - mean) * inverse
            u = z * z + var[i] * inverse**2 - 1
            r = share[j, i]
            score[a, i], score[m, i], score[t, i] = r, r * z * inverse, r * u
            r *= w[i]
            count += r
            s_z += r * z
            s_u += r * u
            s_zz += r * z * z
            s_zu += r * z * u
            s_uu += r * u * u
        gradient[a], gradient[m], gradient[t] = count - expected, s_z * inverse, s_u
        hessian[a, a], hessian[m, a], hessian[t, a] = expected - count, -s_z * inverse, -s_u
        hessian[m, m], hessian[t, m] = (count - s_zz) * inverse**2, (2 * s_z - s_zu) * inverse
        hessian[t, t] = 2 * (s_u + count) - s_uu
        count += 1e-9  # a component that holds nothing must still have a finite step
        metric[a], metric[m], metric[t] = count, count * inverse**2, 2 * count
    for p in range(3 * k):
        for q in range(p + 1):
            product = 0.0
            for i in range(n):
                product += w[i] * score[p, i] * score[q, i]
            hessian[p, q] += product
    return gradient, hessian, metric


@_kernel
def _solve(gradient: Floats, hessian: Floats, metric: Floats, damping: float, step: Floats) -> bool:
    """Solve (hessian + damping·metric)·step = gradient; False unless it is positive definite."""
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


@_kernel
def _em_step(theta: Floats, gradient: Floats, metric: Floats, total: float, floor: float) -> None:
    """Take EM's step in place; its sufficient statistics are those of the gradient."""
    for a in range(0, len(theta), 3):
        shift = gradient[a + 1] / metric[a + 1]
        variance = math.exp(2 * theta[a + 2]) * (1 + gradient[a + 2] / metric[a]) - shift**2
        theta[a] = math.log(metric[a] / total)
        theta[a + 1] += shift
        theta[a + 2] = max(0.5 * math.log(max(variance, 1e-300)), floor)


@_kernel
def _climb(
    x: Floats, var: Floats, w: Floats, theta: Floats, floor: float, em_steps: int, tol: float
) -> tuple[float, bool]:
    """Move `theta` to a maximum with ln width ≥ `floor`; return its value and convergence."""
    size = len(theta)
    share, step, trial = np.empty((size // 3, len(x))), np.empty(size), np.empty(size)
    value = _objective(x, var, w, theta, share)
    damping = 1e-2
    for iteration in range(_MAX_STEPS):
        gradient, hessian, metric = _derivatives(x, var, w, theta, share)
        if iteration < em_steps:
            _em_step(theta, gradient, metric, w.sum(), floor)
            value = _objective(x, var, w, theta, share)
            continue
        for t in range(2, size, 3):
            if theta[t] <= floor and gradient[t] < 0:  # a width on its floor stays there
                gradient[t] = 0.0
                hessian[t, t] += 1e12 * metric[t]
        while True:
            if damping > 1e12:
                return value, False
            if _solve(gradient, hessian, metric, damping, step):
                gain, reach = 0.0, 1.0
                for p in range(size):
                    gain += gradient[p] * step[p]
                    scale = math.exp(-theta[p + 1]) if p % 3 == 1 else 1.0
                    reach = max(reach, abs(step[p]) * scale)
                # Damping understates what is left to gain, so a damped step must promise less.
                if gain * max(1.0, 1e3 * min(damping, 1.0)) < tol:
                    return value, True
                for p in range(size):
                    trial[p] = theta[p] + step[p] / reach
                    if p % 3 == 2:
                        trial[p] = max(trial[p], floor)
                reached = _objective(x, var, w, trial, share)
                if reached > value:
                    break
            damping *= 4
        for p in range(size):
            theta[p] = trial[p]
        value, damping = reached, max(damping / 5, 1e-10)
    return value, False


@_kernel
def maximise(
    x: Floats, var: Floats, weights: Floats, thetas: Floats, floor: float, em_steps: int, tol: float
) -> tuple[Floats, Floats]:
    """Fit one mixture for each row of `weights` (fits, cells), from and into `thetas` (fits, 3k).

    Returns each fit's log-likelihood, and 1 where it converged to within `tol` of a maximum.
    """
    values, converged = np.empty(len(thetas)), np.empty(len(thetas))
    x_used, var_used, w_used = np.empty(len(x)), np.empty(len(x)), np.empty(len(x))
    for fit in range(len(thetas)):
        n = 0
        for i in range(len(x)):
            if weights[fit, i] > 0:
                x_used[n], var_used[n], w_used[n] = x[i], var[i], weights[fit, i]
                n += 1
        values[fit], converged[fit] = _climb(
            x_used[:n], var_used[:n], w_used[:n], thetas[fit], floor, em_steps, tol
        )
    return values, converged
