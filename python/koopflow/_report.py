"""Reports, and how they show in a notebook."""

import base64
import html
from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True)
class Report:
    """What `koopflow report` draws."""

    #: A whole page, which needs no network and no other file.
    html: str = field(repr=False)
    #: The findings that it opens with, one to a line.
    summary: str
    #: Each figure's SVG, by file name.
    figures: dict[str, str] = field(repr=False)

    @classmethod
    def _of(cls, page: tuple[str, str, list[tuple[str, str]]]) -> Self:
        document, summary, figures = page
        return cls(document, summary, dict(figures))

    def _repr_html_(self) -> str:
        page = html.escape(self.html)
        return f'<iframe sandbox="allow-scripts" style="width:100%;height:720px;border:0" srcdoc="{page}"></iframe>'


def inline(summary: str, figures: dict[str, str]) -> str:
    """Sentences and pictures with no frame and no script, so that a published notebook keeps them."""
    parts = [f"<p>{html.escape(line)}</p>" for line in summary.splitlines()]
    for name, svg in figures.items():
        source = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
        style = "display:inline-block;max-width:100%;background:white"
        parts.append(f'<img alt="{html.escape(name)}" style="{style}" src="{source}">')
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
