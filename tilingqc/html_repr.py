"""The HTML that Jupyter shows for a `Batch`, an `Assessment` or a `Run`."""

from collections.abc import Iterable
from html import escape

import pandas as pd

MAX_ROWS = 12


def render_html_repr(heading: str, lines: Iterable[str], table: pd.DataFrame) -> str:
    """Render a heading, a paragraph per line and a truncated table. All text is escaped."""
    paragraphs = "".join(f"<p>{escape(line)}</p>" for line in lines)
    with pd.option_context("display.max_colwidth", None):
        table_html = table.to_html(
            index=False, max_rows=MAX_ROWS, na_rep="", float_format="{:.3g}".format, border=0
        )
    # The two classes stop MathJax from typesetting text between dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{escape(heading)}</b></p>{paragraphs}{table_html}</div>"
    )
