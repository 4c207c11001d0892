"""The generated pages are current."""

import re

import gallery
import reference


def test_reference_is_current():
    paths = [reference.DOCS / "reference.md", *(reference.DOCS / "reference").iterdir()]
    found = {str(path.relative_to(reference.DOCS)): path.read_text() for path in paths}
    assert found == reference.pages(), "run `python tools/reference.py`"


def test_gallery_has_every_image_op():
    page = (reference.DOCS / "gallery.md").read_text()
    assert page == gallery.page(), "run `python tools/gallery.py`"
    shown = {reference.DOCS / path for path in re.findall(r"\((gallery/.*?)\)", page)}
    assert shown == set((reference.DOCS / "gallery").iterdir())
