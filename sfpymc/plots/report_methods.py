"""The section of a report that has the paragraph on the methods, and the works to cite."""

from collections.abc import Sequence

from sfpymc.analysis.manuscript.methods import Methods
from sfpymc.analysis.published import PublishedRelation
from sfpymc.plots.page import Block, Preformatted


def methods_blocks(paragraph: Methods, drawn: Sequence[PublishedRelation]) -> list[Block]:
    """Return a paragraph as text and as LaTeX, with BibTeX for it and for the relations drawn."""
    return [
        paragraph.text,
        "That is a draft for a paper. It follows in LaTeX, with its BibTeX entries. Cite the "
        "sources of your data too.",
        Preformatted(paragraph.latex, wrapped=True),
        Preformatted(paragraph.bibtex + "".join(f"\n{each.bibtex}\n" for each in drawn)),
    ]
