"""One self-contained HTML report, which opens offline and can be sent as a single file."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Literal

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from sfpymc._files import atomic_path
from sfpymc._processes import in_processes
from sfpymc._types import PathLike

_LEAST_DPI = 65  # A narrow screen scrolls a figure rather than shrink it beyond legibility.


@dataclass(frozen=True)
class Verdict:
    """A banner at the top: one sentence, and the reasons behind it."""

    level: Literal["good", "warning", "bad"]
    headline: str
    details: Sequence[str] = ()


@dataclass(frozen=True)
class Picture:
    """A figure with a caption, which is also its alternative text."""

    figure: Figure
    caption: str = ""


@dataclass(frozen=True)
class Preformatted:
    """Text shown as typed, in a fixed-width font. Long lines scroll, unless they are `wrapped`."""

    text: str
    wrapped: bool = False


@dataclass(frozen=True)
class TrustedMarkup:
    """HTML inserted unescaped, for a widget. It must never hold a user's text unescaped."""

    html: str


type Block = str | pd.DataFrame | Figure | Picture | Preformatted | TrustedMarkup
type Blocks = Sequence[Block] | Callable[[], Sequence[Block]]


@dataclass(frozen=True)
class Section:
    """A heading and its blocks. A string is a paragraph; a table is shown without its index.

    Blocks that are slow to make are best given as a function, since a command makes several
    sections at once. A section with no blocks is left out.
    """

    title: str
    blocks: Blocks
    folded: bool = False


def render_page(
    title: str, sections: Sequence[Section], *, verdicts: Sequence[Verdict] = ()
) -> str:
    """Return the report as HTML. All text is escaped, except in `TrustedMarkup`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sfpymc.plots", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    contents = in_processes([partial(_contents, section.blocks) for section in sections])
    shown = [
        {"title": section.title, "folded": section.folded, "blocks": blocks}
        for section, blocks in zip(sections, contents, strict=True)
        if blocks
    ]
    return environment.get_template("page.html").render(
        title=title, sections=shown, verdicts=verdicts, version=version("sfpymc")
    )


def write_page(
    path: PathLike, sections: Sequence[Section], *, title: str, verdicts: Sequence[Verdict] = ()
) -> None:
    """Write the report to `path` atomically."""
    html = render_page(title, sections, verdicts=verdicts)
    with atomic_path(path) as draft:
        draft.write_text(html, encoding="utf-8")


def _contents(blocks: Blocks) -> list[tuple[str, object]]:
    """Make a section's blocks, and prepare each for the template."""
    return list(map(_prepared, blocks() if callable(blocks) else blocks))


def _prepared(block: Block) -> tuple[str, object]:
    """Return a block's kind and what the template needs to show it."""
    match block:
        case str():
            return "paragraph", block
        case Preformatted():
            return "preformatted", block
        case TrustedMarkup(html):
            return "markup", html
        case pd.DataFrame():
            table = block.to_html(index=False, border=0, na_rep="–", float_format="{:.4g}".format)
            return "table", table
        case Figure():
            return _prepared(Picture(block))
        case Picture(figure, caption):
            # PNG, because a scatter plot's SVG grows with the catalogue.
            image = io.BytesIO()
            figure.savefig(image, format="png", dpi=130)
            least_width = round(_LEAST_DPI * figure.get_figwidth())
            return "picture", (base64.b64encode(image.getvalue()).decode(), caption, least_width)
    raise TypeError(f"A report cannot show a {type(block).__name__}.")
