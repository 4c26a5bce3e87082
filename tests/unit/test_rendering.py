import base64
import re
from xml.etree import ElementTree

import matplotlib as mpl
from matplotlib.figure import Figure

from onmt_lmm.evaluation.tables import plain_table
from onmt_lmm.report.rendering import CHART_STYLE, TEMPLATES, render_page

ODD = r"""<script>"$\nosuchcommand$" & 'x'"""
CHILD = """{% extends "report/templates/base.html" %}
{% block body %}{{ heading(odd) }}{{ table(grid) }}{{ chart(figure, odd) }}{% endblock %}"""


def test_text_stays_text_in_every_part_of_a_page():
    with mpl.rc_context(CHART_STYLE):
        figure = Figure()
        figure.suptitle(ODD)
    grid = plain_table(ODD, [ODD], [[ODD, ODD]], ODD)
    html = render_page(TEMPLATES.from_string(CHILD), ODD, odd=ODD, grid=grid, figure=figure)
    page = ElementTree.fromstring(html.strip())  # Unlike a browser, it forgives no stray bracket.
    for tag in ("title", "h1", "a", "h2", "h3", "th", "td", "li"):
        assert page.find(f".//{tag}").text == ODD
    assert page.find(".//a").get("href") == "#" + page.find(".//h2").get("id")
    image = page.find(".//img")
    assert image.get("alt") == ODD
    drawing = base64.b64decode(
        re.fullmatch(r"data:image/svg\+xml;base64,(.*)", image.get("src"))[1]
    )
    assert ElementTree.fromstring(drawing).tag.endswith("svg")
