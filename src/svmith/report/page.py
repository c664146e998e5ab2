"""One offline HTML page, or its summary for a notebook. All text is escaped on the way in."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from svmith import __version__
from svmith.report.summaries import Fact, Record, Verdict
from svmith.report.words import printable

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, so the browser finds a font for any script
    "font.size": 10,
    "axes.edgecolor": "#9aa3ad",
    "axes.labelcolor": "#52606d",
    "axes.formatter.limits": (-4, 7),
    "xtick.color": "#52606d",
    "ytick.color": "#52606d",
    "text.color": "#1f2933",
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class Figure(NamedTuple):
    title: str
    caption: str
    draw: Callable[..., object]  # takes `ax`
    height: float = 3.3  # inches
    wide: bool = False


class Listing(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]]  # the header first
    words: bool = False  # the cells are not figures


class Section(NamedTuple):
    title: str
    figures: Sequence[Figure] = ()
    listings: Sequence[Listing] = ()
    introduction: str = ""


class Page(NamedTuple):
    title: str
    verdict: Verdict
    facts: Sequence[Fact]
    notes: Sequence[str] = ()
    findings: Sequence[Record] = ()
    sections: Sequence[Section] = ()
    folds_notes: bool = True  # findings that are no warnings start out of sight


def page_html(page: Page, command: str) -> str:
    """The whole page. `command` is the line that makes it again."""
    return _render("page.html", page=page, command=command, version=__version__, svg=_svg)


def summary_html(page: Page) -> str:
    """The verdict, facts and findings, as a fragment to put inside another page."""
    return _render("summary.html", page=page)


def _render(template: str, **values: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("svmith.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return printable(environment.get_template(template).render(**values))


def _svg(figure: Figure) -> str:
    from markupsafe import Markup
    from matplotlib import style
    from matplotlib.figure import Figure as Canvas

    stream = io.StringIO()
    size = (8.6 if figure.wide else 4.3, figure.height)
    with style.context(["default", _STYLE | {"svg.hashsalt": figure.title}]):
        canvas = Canvas(figsize=size, layout="constrained")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure.draw(ax=canvas.subplots())
            canvas.savefig(stream, format="svg", metadata=_NO_METADATA, transparent=True)
    text = stream.getvalue()
    box = re.search(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', text)
    assert box
    # Every figure numbers its groups alike, and ids must be unique in a page.
    return Markup(f"<svg {box[1]}>" + re.sub(r'<g id="[^"]*"', "<g", text[box.end() :]))
