"""Self-contained HTML pages. Every piece of text is escaped here, so callers never write markup."""

import base64
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from actpred.images import jpeg
from actpred.utils.console import cell
from actpred.utils.files import write_whole

MAX_COLUMNS, MAX_STEPS = 12, 600  # in one plot; more cannot be read
LINES = ("#999", 2.6), ("#1f77b4", 1.4), ("#e07b1a", 0.9)  # each thinner, so that all show where they agree
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 980px; margin: 2em auto; padding: 0 1em; color: #222 }
h1 { font-size: clamp(1.4em, 5vw, 2em) } h2 { margin: 1.6em 0 .3em } .plot img { min-width: 640px }
img { max-width: 100% } p, h1, figcaption { overflow-wrap: anywhere }
.good, .bad { padding: .6em 1em; border-left: 5px solid #2a8a4a; background: #eef8f0 }
.bad { border-color: #c2571a; background: #fdf2ea }
.table, .plot { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .2em .5em; white-space: nowrap; font-size: 14px; text-align: right; border-bottom: 1px solid #ddd }
td:first-child, th:first-child { text-align: left }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(220px, 1fr)); gap: 12px }
figure { margin: 0 } figure img { width: 100%; image-rendering: pixelated } figcaption { font-size: 13px }
"""
# The browser draws the letters, so Chinese needs no font here; and "$" in a name is not a formula.
PLOTS: Any = {"svg.fonttype": "none", "text.parse_math": False, "font.size": 9, "lines.linewidth": 1.2}
PLOTS |= {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}


def _image(data: bytes, kind: str, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


class Page:
    """A page that is built from top to bottom."""

    def __init__(self, title: str):
        head = (
            '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        )
        self.parts = [f"{head}<title>{escape(title)}</title><style>{STYLE}</style><h1>{escape(title)}</h1>"]

    def section(self, heading: str, explanation: str = "") -> None:
        """Add a heading and its first paragraph."""
        self.parts.append(f"<h2>{escape(heading)}</h2>")
        self.paragraph(explanation)

    def paragraph(self, text: str) -> None:
        """Add text."""
        self.parts.append(f"<p>{escape(text)}</p>")

    def notes(self, lines: Iterable[str], good: bool) -> None:
        """Add lines in green or orange boxes."""
        self.parts += [f'<p class="{"good" if good else "bad"}">{escape(line)}</p>' for line in lines]

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Add a table, which scrolls sideways on a phone."""
        lines = [("th", header), *(("td", row) for row in rows)]
        body = ("<tr>" + "".join(f"<{tag}>{escape(cell(value))}</{tag}>" for value in row) for tag, row in lines)
        self.parts.append(f'<div class="table"><table>{"".join(body)}</table></div>')

    def gallery(self, pictures: Iterable[tuple[np.ndarray, str]]) -> None:
        """Add pictures with their captions."""
        self.parts.append('<div class="gallery">')
        for pixels, caption in pictures:
            image = _image(jpeg(pixels), "jpeg", caption)
            self.parts.append(f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>")
        self.parts.append("</div>")

    def animation(self, gif: bytes, description: str) -> None:
        """Add a GIF."""
        self.parts.append(_image(gif, "gif", description))

    @contextmanager
    def plot(self, description: str, rows: int, columns: int, height: float) -> Iterator[Any]:
        """Yields a flat array of axes to draw on."""
        with matplotlib.rc_context(PLOTS), warnings.catch_warnings(action="ignore"):
            figure, buffer = Figure((10, height), layout="constrained"), io.BytesIO()
            yield figure.subplots(rows, columns, squeeze=False).ravel()
            figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        self.parts.append(f'<div class="plot">{_image(buffer.getvalue(), "svg+xml", description)}</div>')

    def actions(self, lines: dict[str, list[np.ndarray]], names: list[str], varies: np.ndarray) -> None:
        """A panel for each varying column. Every line is a list of episodes, drawn end to end."""
        shown = np.flatnonzero(varies)[:MAX_COLUMNS].tolist() or [0]
        across = 1 if len(shown) < 4 else 2
        down, limit = -(-len(shown) // across), MAX_STEPS // across**2
        joined = {label: np.concatenate(episodes)[:limit] for label, episodes in lines.items()}
        ends = np.cumsum([len(episode) for episode in next(iter(lines.values()))])[:-1]
        with self.plot("Actions over time", down, across, 0.7 + 1.35 * down) as panels:
            for panel, column in zip(panels, shown, strict=False):
                for (label, values), (colour, width) in zip(joined.items(), LINES, strict=False):
                    panel.plot(values[:, column], label=label, color=colour, linewidth=width)
                panel.vlines(ends[ends < limit] - 0.5, 0, 1, "#bbb", ":", transform=panel.get_xaxis_transform())
                panel.set_ylabel(names[column][:20])
            for panel in panels[len(shown) :]:
                panel.remove()
            panels[0].figure.supxlabel("step; dotted lines separate episodes", fontsize=9)
            panels[0].figure.legend(handles=panels[0].lines, loc="outside upper right", ncols=3)

    def histograms(self, actions: np.ndarray, names: list[str], varies: np.ndarray) -> None:
        """A histogram for each varying column."""
        shown = np.flatnonzero(varies)[:MAX_COLUMNS].tolist() or [0]
        down = -(-len(shown) // 4)
        with self.plot("How often each value occurs", down, min(4, len(shown)), 1.8 * down) as panels:
            for panel, column in zip(panels, shown, strict=False):
                panel.hist(actions[:, column].astype(float), 30, histtype="stepfilled")
                panel.set_xlabel(names[column][:20])
            for panel in panels[len(shown) :]:
                panel.remove()

    def save(self, path: Path) -> None:
        """Write the page."""
        write_whole(path, "\n".join(self.parts).encode(errors="replace"))
