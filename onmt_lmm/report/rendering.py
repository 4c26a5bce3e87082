"""Turns Jinja templates into self-contained pages, and matplotlib figures into images."""

import base64
import io

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#555555")
# A function that draws a figure takes the decorator `@matplotlib.rc_context(CHART_STYLE)`.
CHART_STYLE: dict = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Conferences refuse the default, Type 3.
    "text.parse_math": False,  # A $ in a user's text stays a $.
}

# A template is named by its path inside the package.
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("onmt_lmm", ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    extensions=["jinja2.ext.do"],
)


@mpl.rc_context(CHART_STYLE)
def render_figure(figure: Figure, file_format: str) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=file_format)
    return image.getvalue()


def render_page(template: str, title: str, **context: object) -> str:
    """Fills a template that extends `report/templates/base.html`. All values are escaped."""
    return TEMPLATES.get_template(template).render(
        title=title, headings=[], image_url=_image_url, **context
    )


def _image_url(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(render_figure(figure, "svg")).decode()
