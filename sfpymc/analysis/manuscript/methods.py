"""A paragraph for a paper's methods, written from what a saved fit records."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from sfpymc.analysis import fitted
from sfpymc.analysis.manuscript import references as cite
from sfpymc.analysis.manuscript import tex
from sfpymc.catalog import Catalog, Kind
from sfpymc.inference.result import Fit
from sfpymc.likelihood.selection import fit_weights
from sfpymc.model.regression import RegressionSpec
from sfpymc.model.spec import ModelSpec

_SAMPLERS = {
    "nuts": f"nutpie's No-U-Turn Sampler {cite.NUTS}",
    "emcee": f"the ensemble sampler emcee {cite.EMCEE}",
    "guided": "Hamiltonian Monte Carlo on a learned surrogate, with an exact Metropolis correction",
    "independence": "a Metropolis sampler with independent proposals",
}
_AFFECTED = {
    "peak": "the peaks",
    "slope": "the slopes",
    "bend": "the places of the bends",
    "scatter": "the logarithms of the shapes",
    "zeros": "the log odds of zero",
    "quiescent": "the log odds of the second population",
    "gap": "the gaps between the populations",
}


@dataclass(frozen=True)
class Methods:
    """A paragraph on how a result was obtained, with the works that it cites.

    `methods` makes it, and printing it gives the text.

    Parameters
    ----------
    text : str
        The paragraph as plain text.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> paragraph = analysis.methods(analysis.shipped_fit())
    >>> paragraph.bibtex.splitlines()[0]
    '@article{feldmann2020,'
    """

    text: str

    @property
    def latex(self) -> str:
        """The paragraph in LaTeX, with natbib's citations."""
        latex = tex.text(self.text)
        for each in self._cited:
            latex = latex.replace(tex.text(str(each)), rf"\citep{{{each.key}}}")
        return latex

    @property
    def bibtex(self) -> str:
        """The BibTeX entries of the works that it cites."""
        return "\n".join(f"{each.article.bibtex(each.key)}\n" for each in self._cited)

    @property
    def _cited(self) -> list[cite.Reference]:
        """The works that the text names."""
        return [each for each in cite.REFERENCES if str(each) in self.text]

    def __str__(self) -> str:
        return self.text


def methods(fit: Fit) -> Methods:
    """Return a paragraph that says what was fitted and how, as a draft for a paper.

    It covers the model, the errors and limits, the selection, the priors, the choice of model,
    the sampler and both verdicts. It does not know whose data these are: cite the surveys too.

    Parameters
    ----------
    fit : Fit
        Any fit. Of a PyMC model of your own, only the data and the sampling are described.

    Returns
    -------
    Methods
        The paragraph as `text` and as `latex`, and its references as `bibtex`.

    Examples
    --------
    >>> from sfpymc import analysis
    >>> paragraph = analysis.methods(analysis.shipped_fit())
    >>> "gamma distribution" in paragraph.text
    True
    """
    sentences = list(_model(fit))
    if fit.catalog is not None:
        sentences += _measurements(fit.catalog)
        sentences += _sample(fit.catalog)
    if fit.spec is not None:
        sentences += _uncertain_predictors(fit.spec)
    sentences += _priors_and_choice(fit)
    sentences += _sampling(fit)
    sentences += _adequacy(fit)
    return Methods(" ".join(sentences))


def _listed(words: Iterable[str]) -> str:
    """Return "a", "a and b" or "a, b and c"."""
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def _named(fit: Fit, names: Iterable[str]) -> str:
    """Return a list of variables, by their labels."""
    return _listed(fitted.labels(fit).get(name, name) for name in names)


def _counted(count: int, noun: str) -> str:
    """Return "1 limit" or "2 limits"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _model(fit: Fit) -> Iterator[str]:
    """Describe what was fitted to what."""
    version = json.loads(fit.tree.attrs["versions"]).get("sfpymc", "")
    program = f"sfpymc {version}".strip()
    if fit.regression and fit.catalog is not None:
        yield from _regression(fit.regression, fit.catalog, program)
    elif fit.spec is None:
        yield f"We fitted a model of our own, written in PyMC {cite.PYMC}, with {program}."
    else:
        yield _opening(fit, fit.spec, program)
        yield from _distributions(fit, fit.spec)
        yield from _relations(fit, fit.spec)
        yield from _populations(fit.spec)
        yield from _further_terms(fit, fit.spec)


def _regression(spec: RegressionSpec, catalog: Catalog, program: str) -> Iterator[str]:
    """Describe a regression's line, its scatter and its true predictors."""
    *predictors, y = map(catalog.label, catalog.variables)
    yield (
        f"We fitted {y} as a linear function of {_listed(predictors)} to {len(catalog):,} points, "
        f"with {program} and a hierarchical model {cite.KELLY}."
    )
    shape = "Gaussian, with a minority of wider outliers" if spec.heavy_tails else "Gaussian"
    change = "its logarithm is linear in the predictors" if spec.changing_scatter else "constant"
    yield f"The intrinsic scatter is {shape}, and {change}."
    yield {
        "exact": "The predictors were taken as exact.",
        "gaussian": "The true predictors follow a Gaussian, which was fitted too.",
        "mixture": "The true predictors follow a mixture of three Gaussians, which was fitted too.",
    }[spec.predictors]
    wanted = {"inverse": spec.inverse, "orthogonal": spec.orthogonal}
    for kind in (kind for kind, is_wanted in wanted.items() if is_wanted):
        yield f"The {kind} fit follows from the covariance of the true values."


def _opening(fit: Fit, spec: ModelSpec, program: str) -> str:
    """Say which variables were fitted, of which galaxies, and with which programs."""
    sentence = f"We fitted the distribution of {_named(fit, spec.names)}"
    if spec.axis.exists:
        sentence += f" at fixed {spec.axis.noun}"
    if fit.catalog is not None:
        sentence += f" to {len(fit.catalog):,} galaxies"
        if spec.axis.exists:
            sentence += f" with {spec.axis.span(*fitted.mass_range(fit))}"
    return (
        f"{sentence}, using {program}, PyMC {cite.PYMC} and a model of censored scaling relations "
        f"{cite.FELDMANN}."
    )


def _distributions(fit: Fit, spec: ModelSpec) -> Iterator[str]:
    """Describe the variables' families, and what joins them."""
    variables: dict[str, list[str]] = {}
    for name, family in spec.families.items():
        words = "a Gaussian" if name in spec.linear else f"a {family.label} distribution"
        if name in spec.chosen("outliers"):
            words += " with a minority of outliers"
        variables.setdefault(words, []).append(name)
    for words, names in variables.items():
        yield f"The true values of {_named(fit, names)} follow {words}."
    if len(spec.names) > 1:
        yield "A Gaussian copula joins the variables."


def _relations(fit: Fit, spec: ModelSpec) -> Iterator[str]:
    """Describe how the peaks and the widths depend on x."""
    if not spec.axis.exists:
        return
    if spec.linear:
        changing = "The location and the logarithm of the width of each distribution"
    else:
        changing = "The logarithms of each distribution's peak and shape parameter"
    departures = {
        "bending": "the peak of {} bends",
        "peak_spline": "a natural cubic spline is added to the peak of {}",
        "scatter_spline": "a natural cubic spline is added to the shape of {}",
    }
    exceptions = [
        words.format(_named(fit, names))
        for setting, words in departures.items()
        if (names := spec.chosen(setting))  # type: ignore[arg-type]
    ]
    but = f", except that {_listed(exceptions)}" if exceptions else ""
    yield f"{changing} are linear in {spec.axis.label}{but}."


def _populations(spec: ModelSpec) -> Iterator[str]:
    """Describe the galaxies that are not in the main population."""
    share = f", whose log odds are linear in {spec.axis.label}" if spec.axis.exists else ""
    if spec.quiescent:
        yield (
            f"Some galaxies belong to a {spec.second} population of its own peak and width"
            f"{share} {cite.HAHN}. The peaks, slopes and scatters that we quote are those "
            "of the main population."
        )
    if spec.zeros == "joint":
        yield f"A share of the galaxies{share}{',' if share else ''} has true values of zero."
    if spec.zeros == "separate":
        yield f"Any set of a galaxy's true values can be zero, with a fitted probability{share}."


def _further_terms(fit: Fit, spec: ModelSpec) -> Iterator[str]:
    """Describe the covariates, the groups and what the user added."""
    for covariate in spec.covariates:
        affected = _listed(_AFFECTED[each] for each in covariate.affects)
        yield f"We let {affected} depend linearly on {covariate.label}."
    if spec.group:
        yield f"The galaxies were grouped by {spec.group}, with partially pooled relations."
    if added := json.loads(fit.tree.attrs.get("added_parameters", "[]")):
        yield f"We added terms of our own, with the parameters {_listed(added)}."


def _measurements(catalog: Catalog) -> Iterator[str]:
    """Describe the errors, the limits and the gaps."""
    data = catalog.measurements
    has_error = data.error > 0
    labels = np.array(list(map(catalog.label, catalog.variables)))

    def named(entries: np.ndarray) -> list[str]:
        return labels[entries.any(axis=0)].tolist()

    in_value = (has_error & ~data.dex).any(axis=0)
    in_dex = (has_error & data.dex).any(axis=0)
    forms = {
        "the value": labels[in_value & ~in_dex].tolist(),
        "the logarithm": labels[in_dex & ~in_value].tolist(),
        "the value or the logarithm, as quoted,": labels[in_value & in_dex].tolist(),
    }
    if errors := [f"in {form} for {_listed(names)}" for form, names in forms.items() if names]:
        yield (
            "The likelihood integrates over the true values, given errors that are Gaussian "
            f"{', and '.join(errors)}."
        )
    else:
        yield "The measurements were taken as exact."
    if names := named(data.asymmetry != 0):
        yield f"The asymmetric errors of {_listed(names)} are split normal distributions."
    if names := named(data.proportional > 0):
        yield f"A part of the errors of {_listed(names)} is proportional to the true value."
    if any("imputed" in note for note in catalog.notes):
        yield "Errors that the catalogue lacks were imputed by regression."
    for shared in catalog.shared_errors:
        yield f"Each galaxy's error in {shared.name} is shared by the quantities that depend on it."
    for correlation in catalog.error_correlations:
        yield f"The errors of {_listed(map(catalog.label, correlation.between))} are correlated."
    kinds = {"upper limit": Kind.UPPER_LIMIT, "lower limit": Kind.LOWER_LIMIT}
    counts = {noun: int(np.count_nonzero(data.kind == kind)) for noun, kind in kinds.items()}
    if limits := [_counted(count, noun) for noun, count in counts.items() if count]:
        yield f"We treated {_listed(limits)} as censored measurements."
    if gaps := int(np.count_nonzero(data.kind == Kind.MISSING)):
        yield f"We took {_counted(gaps, 'gap')} in the data to be missing at random."


def _sample(catalog: Catalog) -> Iterator[str]:
    """Describe the surveys, the selection and the weights."""
    if (surveys := catalog.surveys) is not None:
        yield f"The sample combines the surveys {surveys}."
        for survey, k in np.argwhere(surveys.calibration > 0):
            yield (
                f"We fitted an offset in the {catalog.label(catalog.variables[k])} of "
                f"{surveys.names[survey]}, with a Gaussian prior of width "
                f"{surveys.calibration[survey, k]:g}."
            )
    if (selection := catalog.selection) is not None:
        is_cut = selection.has_cut.any(axis=0)
        names = [catalog.label(name) for name in compress(catalog.variables, is_cut)]
        cuts = "a smooth completeness curve" if selection.width.any() else "sharp thresholds"
        yield (
            f"We allowed for a selection on the measured {_listed(names)}, with {cuts}, by "
            "dividing each likelihood by the probability of that selection."
        )
    if (weights := fit_weights(catalog)) is not None:
        yield (
            "The log-likelihoods were weighted, with weights scaled so that they sum to the "
            f"effective sample size of {weights.sum():,.0f}. The posterior was then widened to the "
            "sandwich estimate of its covariance."
        )


def _uncertain_predictors(spec: ModelSpec) -> Iterator[str]:
    """Say whether the errors of x and of the covariates were modelled."""
    x = "stellar masses" if spec.axis.is_mass else f"values of {spec.axis.label}"
    prior = "a flat prior"
    if spec.mass_prior != "flat":
        prior = f"a mixture of Gaussians as their prior {cite.KELLY}"
    if spec.mass_errors:
        yield f"The true {x} were integrated out, with {prior}."
    elif spec.axis.exists:
        yield f"We did not model independent errors of the {x}."
    if spec.covariate_prior:
        yield "The true covariates were integrated out, with a fitted Gaussian prior."


def _priors_and_choice(fit: Fit) -> Iterator[str]:
    """Describe the priors, and how the model came to be this one."""
    if fit.spec is None and not fit.regression:
        return
    priors = "weakly informative"
    if fit.spec is not None and fit.spec.defaults == "paper":
        priors = f"uniform in each line's angle and distance {cite.FELDMANN}"
    if fit.spec is not None and fit.spec.priors:
        priors += f", except for {_listed(f'{name} ~ {prior}' for name, prior in fit.spec.priors)}"
    yield f"The priors are {priors}."
    if len(fit.candidates) > 1:
        yield (
            f"This model was chosen among {len(fit.candidates)} by its evidence in Laplace's "
            "approximation, with a margin in favour of the default one."
        )
    if len(fit.allowance):
        yield "The intervals of the main parameters were widened to allow for the other models."


def _sampling(fit: Fit) -> Iterator[str]:
    """Describe the sampler, and its verdict."""
    yield f"We sampled the posterior with {_SAMPLERS[fit.tree.attrs['sampler']]}."
    if not fit.converged:
        yield "The sampler FAILED its checks, so these results must not be used."
        return
    checks = {
        "rhat": f"R-hat is at most {{:.3f}} {cite.R_HAT}",
        "autocorrelation_times": "the chains are {:.0f} autocorrelation times long",
        "ess": "the least effective sample size is {:,.0f}",
    }
    found = fit.diagnostics
    if passed := [words.format(found[name]) for name, words in checks.items() if name in found]:
        yield f"It converged: {_listed(passed)}."


def _adequacy(fit: Fit) -> Iterator[str]:
    """Give the verdict on the model."""
    tests = "Our checks of the model, which test leave-one-out probability integral transforms,"
    if fit.adequate:
        yield f"{tests} found no misfit that matters."
    elif fit.adequate is False:
        yield f"{tests} found that it does not describe all of the data."
