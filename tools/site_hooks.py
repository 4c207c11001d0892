"""Lets MkDocs make a site of pages that are written to be read in a checkout.

The pages at the top of the checkout join those in docs/. A link to any other file, such as a source
file, becomes plain text, because the site does not have that file.
"""

import os
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
TOP_PAGES = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")
LINK = re.compile(r"\[([^]]*)\]\(([^)#\s:]+)(#[^)\s]*)?\)")
CODE_BLOCK = re.compile(r"(^ *```.*?^ *```$)", re.M | re.S)


def on_config(config: Any) -> None:
    """Headings get the anchors that GitHub gives them."""
    config.mdx_configs["toc"] = {
        "slugify": lambda heading, _: re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    }


def on_files(files: Any, config: Any) -> None:
    for name in TOP_PAGES:
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    folder, on_site = Path(page.file.abs_src_path).parent, (DOCS / page.file.src_uri).parent

    def relinked(link: re.Match[str]) -> str:
        target = (folder / link[2]).resolve()
        if target.parent == ROOT and target.name in TOP_PAGES:
            target = DOCS / target.name
        if not target.is_relative_to(DOCS):
            return link[1]
        return f"[{link[1]}]({os.path.relpath(target, on_site)}{link[3] or ''})"

    pieces = CODE_BLOCK.split(markdown)
    pieces[::2] = [LINK.sub(relinked, prose) for prose in pieces[::2]]
    return "".join(pieces)
