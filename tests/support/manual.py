"""The manual's pages, and the code and links in them."""

import re
from typing import NamedTuple

from support import ROOT, save_images

PAGES = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"]
PAGES += sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))

_FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)
_EXCUSE = re.compile(r"# (Needs \w.*|In (rocal|tests)/\S+)\.\n")


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    @property
    def excused(self):
        """Whether its first line tells the reader why it cannot run as it is."""
        return bool(_EXCUSE.match(self.text))

    def compile(self):
        """Tracebacks then give the page's own lines."""
        return compile("\n" * self.line + self.text, str(ROOT / self.page), "exec")


def blocks(page, *languages):
    text = (ROOT / page).read_text()
    found = [
        Block(
            page,
            text.count("\n", 0, each.start(3)),
            each[2],
            re.sub(f"(?m)^{each[1]}", "", each[3]),
        )
        for each in _FENCE.finditer(text)
    ]
    return [block for block in found if not languages or block.language in languages]


def prose(page):
    return _FENCE.sub("", (ROOT / page).read_text())


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page)))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def pets(root, pictures):
    """Writes the YOLO data set that the pages read."""
    for split in ("train", "val"):
        (labels := root / "pets/labels" / split).mkdir(parents=True)
        for path in save_images(root / "pets/images" / split, pictures, "jpg").iterdir():
            (labels / f"{path.stem}.txt").write_text("1 0.5 0.5 0.2 0.4\n")
    (root / "pets/data.yaml").write_text("train: images/train\nval: images/val\nnames: [cat, dog]")
