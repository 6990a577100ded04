"""The HTML report of `sfpymc sfs`."""

from sfpymc._summary import rounded, with_errors
from sfpymc._types import PathLike
from sfpymc.analysis.manuscript.methods import Methods
from sfpymc.analysis.manuscript.references import HAHN
from sfpymc.analysis.published import Names, published_relations
from sfpymc.plots import sfs
from sfpymc.plots.page import Block, Picture, Preformatted, Section, Verdict, write_page
from sfpymc.plots.report_methods import methods_blocks
from sfpymc.sfs import Analysis, Comparison

_BIN_COLUMNS = (
    "lg_mass n n_components lg_sfr e_lg_sfr width e_width f_quiescent lg_sfr_cut_median usable "
    "shift"
)


def write_report(
    comparison: Comparison, path: PathLike, *, published: Names = (), redshift: float | None = None
) -> None:
    """Write a comparison's tables and figures as one HTML page, which opens offline.

    Parameters
    ----------
    comparison : sfpymc.sfs.Comparison
        The result of `sfpymc.sfs.compare`.
    path : str or path-like
        The file to write.
    published : str, PublishedRelation or a sequence of them, optional
        Published star-forming sequences to draw, each within its own range.
    redshift : float, optional
        The galaxies' redshift, for those sequences. By default they are nearby.

    Raises
    ------
    InputError
        If the file cannot be written, or a published sequence does not hold at the redshift.

    Examples
    --------
    >>> from sfpymc import sfs
    >>> from sfpymc.plots.sfs_report import write_report
    >>> mock = sfs.mock_sequence(1500, mass_range=(10, 10.6), seed=1)
    >>> sample = sfs.read_sample(mock, mass="Mstar", sfr="SFR")
    >>> comparison = sfs.compare({"mock": sample}, sfs.SFSFinder(n_bootstrap=5))
    >>> write_report(comparison, "report.html")
    """
    analyses = comparison.analyses
    cautions = [f"{name}: {note}" for name, a in analyses.items() for note in a.cautions()]
    verdict = Verdict("good", "Every mixture converged, and the power law describes the sequence.")
    if cautions:
        verdict = Verdict("warning", "The sequence was found, with cautions.", cautions)
    shaded = any(analysis.resolution for analysis in analyses.values())
    shading = " Masses below the resolution limit are shaded." if shaded else ""
    result: list[Block] = [
        "lg SFR = slope · (lg M* − 10.5) + intercept, in Msun/yr and Msun. The width is in dex, "
        "and any SFR density in Msun/yr/Mpc³. Errors are from the bootstrap.",
        comparison.brief(),
        *(f"{name}: {analysis.census()}" for name, analysis in analyses.items()),
        *(
            f"{name}: resolution moves the sequence by less than 0.2 dex above "
            f"lg M* = {analysis.resolution.lg_mass_limit:g}."
            for name, analysis in analyses.items()
            if analysis.resolution
        ),
    ]
    sequence: list[Block] = [
        Picture(
            sfs.plot_sequences(comparison, published=published, redshift=redshift),
            "The sequence in each bin, with bootstrap errors. Contours hold 68% and 95% of the "
            f"measurable SFRs. The dotted line is the median above a cut in sSFR.{shading}",
        ),
        Picture(
            sfs.plot_power_laws(comparison, published=published, redshift=redshift),
            "The power law, and the width of the sequence beside the observed 0.3 dex (dashed).",
        ),
    ]
    relations = published_relations(published)
    for relation in relations:
        sequence.append(str(relation))
        for name, analysis in analyses.items():
            sequence.append(f"{name}: {analysis.compared_with(relation, redshift=redshift)}")
    populations = [
        Picture(
            sfs.plot_components(comparison),
            f"The components of each bin's best mixture. Bars show their widths.{shading}",
        ),
        Picture(
            sfs.plot_fractions(comparison),
            f"Each kind of component's share. Black points are the quiescent fraction.{shading}",
        ),
    ]
    intervals = "The column median is the fit to the data, and the others describe the replicates."
    sections = [
        Section("Result", result),
        Section("The sequence", sequence),
        Section("Beyond the sequence", populations),
        *(Section(f"Mixtures: {name}", _details(a)) for name, a in analyses.items()),
        Section("Bootstrap intervals", [intervals, rounded(comparison.summary())], folded=True),
        Section("Methods and references", methods_blocks(_methods(comparison), relations)),
    ]
    write_page(path, sections, title="The star-forming sequence", verdicts=[verdict])


def _methods(comparison: Comparison) -> Methods:
    """Return the paragraph on the methods. All the catalogues had the same settings."""
    analyses = comparison.analyses
    finder = next(iter(analyses.values())).finder
    line = "broken power law" if finder.turnover else "power law"
    bins = "the bins"
    if finder.mass_range:
        bins += " with lg M* from {:g} to {:g}".format(*finder.mass_range)
    sentences = [
        f"We found the star-forming sequence with sfpymc, by Gaussian mixtures {HAHN}, and took "
        "the masses and SFRs as exact.",
        f"In each bin of {finder.bin_width:g} dex in stellar mass that has more than "
        f"{finder.min_count} measurable SFRs, we fitted up to {finder.max_components} Gaussians to "
        "lg sSFR, and chose their number by the Bayesian information criterion.",
        f"The sequence is the heaviest component within {finder.max_step:g} dex of that in the "
        f"previous bin. We fitted a {line} to it in {bins}.",
    ]
    if weighted := [name for name, each in analyses.items() if each.sample.weight is not None]:
        sentences.append(f"The galaxies of {', '.join(weighted)} were weighted.")
    if finder.n_bootstrap:
        sentences.append(f"The errors are from {finder.n_bootstrap:,} bootstrap replicates.")
    return Methods(" ".join(sentences))


def _details(analysis: Analysis) -> list[Block]:
    """Return one catalogue's mixtures, bins and settings."""
    settings = analysis.finder.get_params().items()
    return [
        Picture(sfs.plot_method(analysis), "Two mass bins, and the best mixture in each."),
        Picture(sfs.plot_mixtures(analysis), "Mixtures of each size. The lowest BIC is chosen."),
        with_errors(analysis.bins().filter(_BIN_COLUMNS.split())).round(3),
        Preformatted("\n".join(f"{name} = {value}" for name, value in settings if name != "check")),
    ]
