"""A slow, plain likelihood in NumPy and SciPy. It shares no code with sfpymc.

Each variable gets a dense Gauss–Legendre grid in ln y, and the copula density is summed over the
product of the grids. A galaxy takes a few milliseconds. More than three variables must have the
correlations of one common factor, given which they are independent.
"""

import itertools

import numpy as np
from scipy import special
from scipy.interpolate import make_interp_spline

MISSING, DETECTED, UPPER, LOWER = range(4)
LN10 = np.log(10)
SCORES = np.arange(-8.0, 9.0)


def log_normal_pdf(z):
    return -0.5 * z**2 - 0.5 * np.log(2 * np.pi)


def gamma(u, shape, mean):
    """ln of the density in u = ln y, of the CDF and of the survival function."""
    ln_x = u + np.log(shape / mean)
    x = np.exp(ln_x)
    near_zero = shape * ln_x - special.gammaln(shape + 1)
    cdf = np.where(ln_x < -40, near_zero, np.log(special.gammainc(shape, x)))
    survival = np.where(ln_x < -40, np.log1p(-np.exp(cdf)), np.log(special.gammaincc(shape, x)))
    return np.array([shape * ln_x - x - special.gammaln(shape), cdf, survival])


def lognormal(u, shape, median):
    z = (u - np.log(median)) * np.sqrt(shape)
    return np.array([log_normal_pdf(z) + np.log(shape) / 2, *special.log_ndtr([z, -z])])


def gamma_quantiles(shape, mean):
    p = special.ndtr(SCORES)
    near_zero = (np.log(p) + special.gammaln(shape + 1)) / shape
    ln_x = np.where(near_zero < -40, near_zero, np.log(special.gammaincinv(shape, p)))
    return ln_x + np.log(mean / shape)


def log_kernel(y, value, error, kind, dex, proportional):
    """ln g(y). For an exact detection it holds at y = 0 only."""
    if kind == MISSING:
        return np.zeros_like(y)
    if error == 0:
        return np.log({DETECTED: y == value, UPPER: y <= value, LOWER: y >= value}[kind] * 1.0)
    if proportional:
        floor_squared = error**2 - (0 if kind == UPPER else proportional * value) ** 2
        error = np.sqrt(max(floor_squared, 1e-6 * error**2) + (proportional * y) ** 2)
    excess = (np.log10(y / value) if dex else y - value) / error
    if kind == DETECTED:
        return log_normal_pdf(excess) - np.log(error * (value * LN10 if dex else 1))
    return special.log_ndtr(-excess if kind == UPPER else excess)


def nodes(entry, marginal, order):
    """Normal scores z of a grid in ln y, and ln of (width × density × kernel) at each."""
    value, error, kind, dex, _ = entry
    peak, shape, outlier_shape, outlier_mean, fraction, is_lognormal = marginal
    if kind == DETECTED and error == 0:
        u = np.log([value] * int(value > 0))
        log_weight = -u
    else:
        steps = np.arange(-12, 12.1, 1.5)
        near = value * 10 ** (error * steps) if dex else value + error * steps
        below = (value if dex or error == 0 else error) * np.exp(-np.arange(-2.0, 10.0))
        edges = [np.log(x[x > 0]) for x in (near, below)]
        normal = np.log(peak) + SCORES / np.sqrt(shape)
        edges.append(normal if is_lognormal else gamma_quantiles(shape, peak))
        edges += [gamma_quantiles(outlier_shape, outlier_mean * peak)] * int(fraction > 0)
        edges = np.unique(np.concatenate(edges))
        x, w = np.polynomial.legendre.leggauss(order)
        half = np.diff(edges)[:, None] / 2
        u = (edges[:-1, None] + half * (1 + x)).ravel()
        log_weight = np.log(half * w).ravel() + log_kernel(np.exp(u), *entry)
    density, cdf, survival = np.logaddexp(
        np.log1p(-fraction) + (lognormal if is_lognormal else gamma)(u, shape, peak),
        np.log(fraction) + gamma(u, outlier_shape, outlier_mean * peak),
    )
    z = np.where(cdf < survival, special.ndtri_exp(cdf), -special.ndtri_exp(survival))
    log_weight = np.where(np.isfinite(z), log_weight + density, -np.inf)
    kept = log_weight > log_weight.max(initial=-np.inf) - 80
    return z[kept], log_weight[kept]


def one_factor_integral(grids, correlation):
    """`log_integral` where each correlation is the product of two loadings."""
    first = np.sqrt(correlation[0, 1] * correlation[0, 2] / correlation[1, 2])
    loadings = np.append(first, correlation[0, 1:] / first)
    own = 1 - loadings**2
    np.testing.assert_allclose(np.outer(loadings, loadings) + np.diag(own), correlation)

    def integrand(factor):
        total = log_normal_pdf(factor)
        for (z, log_weight), loading, variance in zip(grids, loadings, own, strict=True):
            given = (z**2 - (z - loading * factor[:, None]) ** 2 / variance - np.log(variance)) / 2
            total = total + special.logsumexp(log_weight + given, axis=1)
        return total

    coarse = np.arange(-10.0, 40.0, 0.5)
    values = integrand(coarse)
    kept = coarse[values > values.max() - 20]
    step = np.sqrt(1 / (1 + (loadings**2 / own).sum()))
    return special.logsumexp(integrand(np.arange(kept[0] - 1, kept[-1] + 1, step))) + np.log(step)


def log_integral(grids, correlation):
    """ln of the sum of weight × copula density over the product of the grids."""
    if not grids:
        return 0.0
    if any(len(z) == 0 for z, _ in grids):
        return -np.inf
    if len(grids) > 3:
        return one_factor_integral(grids, correlation)
    p = np.linalg.inv(correlation) - np.eye(len(grids))
    z = [z for z, _ in grids]
    # −p·a·b is written as −|p|(a ± b)²/2 + |p|(a² + b²)/2, so that no factor overflows.
    rest = np.diag(p) + abs(np.diag(p)) - abs(p).sum(axis=1)
    singles = [log_weight - 0.5 * r * z**2 for (z, log_weight), r in zip(grids, rest, strict=True)]
    w = [np.exp(single - single.max()) for single in singles]
    pair = {
        (j, k): np.exp(-0.5 * abs(p[j, k]) * (z[j][:, None] + np.sign(p[j, k]) * z[k]) ** 2)
        for j, k in itertools.combinations(range(len(z)), 2)
    }
    if len(z) == 1:
        total = w[0].sum()
    elif len(z) == 2:
        total = w[0] @ pair[0, 1] @ w[1]
    else:
        total = w[0] @ (pair[0, 1] * ((pair[0, 2] * w[2]) @ pair[1, 2].T)) @ w[1]
    return np.log(total) + sum(map(np.max, singles)) - 0.5 * np.linalg.slogdet(correlation)[1]


def galaxy(entries, marginals, correlation, zero_logits, order):
    """One galaxy. `zero_logits` maps a bit mask of zero variables to its log odds."""
    seen = [k for k, entry in enumerate(entries) if entry[2] != MISSING]
    grids = {k: nodes(entries[k], marginals[k], order) for k in seen}
    logits, terms = {0: 0.0} | zero_logits, []
    for mask, logit in logits.items():
        free = [k for k in seen if not mask >> k & 1]
        at_zero = sum(log_kernel(np.zeros(1), *entries[k])[0] for k in seen if k not in free)
        integral = log_integral([grids[k] for k in free], correlation[np.ix_(free, free)])
        terms.append(logit + at_zero + integral)
    return np.logaddexp.reduce(terms) - np.logaddexp.reduce(list(logits.values()))


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def log_likelihood(
    measurements,
    *,
    lg_peak,
    lg_shape,
    outlier_shape=1.0,
    outlier_mean=1.0,
    outlier_fraction=0.0,
    correlation=None,
    zero_logit=None,
    separate_zeros=False,
    lognormal=False,
    family="gamma",
    quiescent_logit=None,
    quiescent_gap=None,
    quiescent_lg_shape=None,
    scales=None,
    never_zero=False,
    order=5,
):
    """Each galaxy's log-likelihood. The keywords are a Population's: pass `**vars(population)`.

    `order` is the number of nodes in each panel of the grids. Raise it to check convergence.
    """
    assert family == "gamma"
    assert not scales
    assert not np.any(never_zero)
    n, d = measurements.value.shape
    if quiescent_logit is not None:
        low = log_likelihood(
            measurements,
            lg_peak=np.subtract(lg_peak, quiescent_gap),
            lg_shape=quiescent_lg_shape,
            correlation=correlation,
            lognormal=True,
            order=order,
        )
    entries = measurements.reported().values()
    peak, shape = np.power(10.0, lg_peak), np.power(10.0, lg_shape)
    marginals = (peak, shape, outlier_shape, outlier_mean, outlier_fraction, lognormal)
    marginals = [np.broadcast_to(x, (n, d)) for x in marginals]
    correlation = np.broadcast_to(np.eye(d) if correlation is None else correlation, (n, d, d))
    if zero_logit is None:
        masks, logits = [], np.zeros((n, 0))
    elif separate_zeros:
        masks, logits = range(1, 2**d), np.broadcast_to(zero_logit, (n, 2**d - 1))
    else:
        masks, logits = [2**d - 1], np.broadcast_to(zero_logit, n)[:, None]
    main = np.array(
        [
            galaxy(
                [[x[i, k] for x in entries] for k in range(d)],
                [[x[i, k] for x in marginals] for k in range(d)],
                correlation[i],
                dict(zip(masks, logits[i], strict=True)),
                order,
            )
            for i in range(n)
        ]
    )
    if quiescent_logit is None:
        return main
    return np.logaddexp(main, low + quiescent_logit) - np.logaddexp(0, quiescent_logit)


COVARIATE_EFFECTS = {
    "peak": ("lg_peak", "covariate_slope"),
    "slope": ("peak_slope", "covariate_tilt"),
    "bend": ("lg_bend_mass", "covariate_bend_slope"),
    "scatter": ("lg_shape", "covariate_shape_slope"),
    "zeros": ("zero_logit", "covariate_zero_slope"),
    "quiescent": ("quiescent_logit", "covariate_quiescent_slope"),
    "gap": ("quiescent_gap", "covariate_gap_slope"),
}


def spline(knots, changes, lg_mass):
    """Integrate a broken line twice from lg M* = 10. `changes` are the areas under its corners."""
    heights = 2 * changes / np.subtract(knots[2:], knots[:-2])[:, None]
    broken = make_interp_spline([0, *knots, 20], np.pad(heights, ((2, 2), (0, 0))), k=1)
    curve = broken.antiderivative(2)
    return curve(lg_mass) - curve(10) - np.outer(lg_mass - 10, curve(10, 1))


def population(catalog, parameters, spec, lg_mass):
    """The keywords of `log_likelihood` for a model's parameters, at these true masses."""
    p = {name: np.asarray(value) for name, value in parameters.items()}
    if spec.group:
        index = np.unique(catalog.columns[spec.group], return_inverse=True)[1]
        p |= {name[6:]: value[index] for name, value in p.items() if name.startswith("group_")}

    def applies(setting):
        return np.array([setting is True or name in (setting or ()) for name in catalog.variables])

    for affected, (changed, slopes) in COVARIATE_EFFECTS.items():
        acting = [each for each in spec.covariates if affected in each.affects]
        for covariate, slope in zip(acting, p.get(slopes, []), strict=True):
            column = catalog.columns[covariate.name]
            at = np.median(column) if covariate.reference is None else covariate.reference
            offset = np.log10((1 + column) / (1 + at)) if covariate.redshift else column - at
            p[changed] = p[changed] + np.multiply.outer(offset, slope)

    x = lg_mass[:, None] - 10
    rise = p["peak_slope"] * x
    if spec.bending:
        at_pivot = 1 + 10 ** (-p["peak_slope"] * (10 - p["lg_bend_mass"]))
        here = 1 + 10 ** (-p["peak_slope"] * (lg_mass[:, None] - p["lg_bend_mass"]))
        rise = np.where(applies(spec.bending), np.log10(at_pivot / here), rise)
    result = {name: p[name] for name in p if name.startswith(("outlier_", "correlation"))}
    result["lg_peak"] = p["lg_peak"] + rise
    result["lg_shape"] = p["lg_shape"] + p["shape_slope"] * x
    if spec.peak_spline:
        result["lg_peak"][:, applies(spec.peak_spline)] += spline(
            spec.knots, p["peak_spline"], lg_mass
        )
    if spec.scatter_spline:
        curve = spline(spec.knots, p["shape_spline"], lg_mass)
        result["lg_shape"][:, applies(spec.scatter_spline)] += curve
    result["lognormal"] = applies(spec.lognormal)
    if spec.quiescent:
        line = p["quiescent_gap"] + p["quiescent_gap_slope"] * x
        result["quiescent_gap"] = 0.1 * np.log1p(np.exp(10 * line))
        result["quiescent_lg_shape"] = p["quiescent_lg_shape"]
        result["quiescent_logit"] = p["quiescent_logit"] + p["quiescent_slope"] * x[:, 0]
    if spec.zeros != "none":
        result["separate_zeros"] = separate = spec.zeros == "separate"
        result["zero_logit"] = p["zero_logit"] + p["zero_slope"] * (x if separate else x[:, 0])
    return result


def model_log_likelihood(catalog, parameters, spec, *, order=5, mass_step=0.75):
    """Each galaxy's log-likelihood under a ModelSpec, whose variables are the catalogue's."""

    def at(lg_mass):
        keywords = population(catalog, parameters, spec, lg_mass)
        return log_likelihood(catalog.measurements, **keywords, order=order)

    if not spec.mass_errors:
        return at(catalog.lg_mass)
    offsets = mass_step * np.arange(-(4.5 // mass_step), 4.5 // mass_step + 1)
    masses = catalog.lg_mass + offsets[:, None] * catalog.lg_mass_error
    weights = np.broadcast_to(log_normal_pdf(offsets)[:, None], masses.shape)
    if (prior := spec.mass_prior) != "flat":
        each = log_normal_pdf((masses[..., None] - prior.means) / prior.sds)
        weights = weights + np.logaddexp.reduce(
            each + np.log(np.divide(prior.weights, prior.sds)), -1
        )
    return np.logaddexp.reduce(weights + list(map(at, masses))) - np.logaddexp.reduce(weights)
