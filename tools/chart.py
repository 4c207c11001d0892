"""Writes docs/speed.svg from the README's table of figures."""

import re
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
README, CHART = ROOT / "README.md", ROOT / "docs/speed.svg"

WIDTH, BARS_START, LONGEST_BAR = 780, 215, 400
BAR_HEIGHT, LINE, GAP = 14, 20, 12
# An image cannot tell its page's theme, so these mid-tones are for both white and near black.
TEXT, ROCAL, PEER = "#737b86", "#2f81f7", "#9aa2ac"


class Bar(NamedTuple):
    name: str
    speed: float  # As a share of rocal's.
    label: str


def peer(text: str) -> Bar:
    """From "2.8x DALI" or "96% of synthetic data"."""
    if found := re.fullmatch(r"([\d.]+)x (.+)", text):
        return Bar(found[2], 1 / float(found[1]), f"rocal is {found[1]}x as fast")
    if found := re.fullmatch(r"([\d.]+)% of (.+)", text):
        return Bar(found[2], 100 / float(found[1]), f"rocal reaches {found[1]}%")
    sys.exit(f"README.md: {text!r} is neither '2.8x NAME' nor '96% of NAME'")


def groups(readme: str) -> dict[str, list[Bar]]:
    section = readme.partition("\n## Speed\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (.+) \| (\d.+) \| (.+) \|$", section, re.M)
    return {
        title: [Bar("rocal", 1, rate), *map(peer, peers.split(", "))] for title, rate, peers in rows
    } or sys.exit("README.md has no table of figures under Speed")


def text(x: float, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}"{style}>{escape(words, quote=False)}</text>'


def draw(title: str, bars: list[Bar], top: int) -> Iterator[str]:
    """Each group has its own scale, as their rates lie far apart."""
    yield text(0, top + LINE, title, ' font-weight="bold"')
    fastest = max(bar.speed for bar in bars)
    for place, bar in enumerate(bars):
        baseline, length = top + (place + 2) * LINE, LONGEST_BAR * bar.speed / fastest
        yield text(BARS_START - 8, baseline, bar.name, ' text-anchor="end"')
        yield (
            f'<rect x="{BARS_START}" y="{baseline + 2 - BAR_HEIGHT}" width="{length:.0f}" '
            f'height="{BAR_HEIGHT}" rx="2" fill="{PEER if place else ROCAL}"/>'
        )
        style = "" if place else f' fill="{ROCAL}" font-weight="bold"'
        yield text(BARS_START + length + 8, baseline, bar.label, style)


def chart(readme: str) -> str:
    shapes, height = [], 0
    for title, bars in groups(readme).items():
        shapes += draw(title, bars, height)
        height += (len(bars) + 1) * LINE + GAP
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{TEXT}">'
    )
    return "\n".join(
        [opening, "<title>rocal's speed beside its peers</title>", *shapes, "</svg>\n"]
    )


if __name__ == "__main__":
    CHART.write_text(chart(README.read_text()))
