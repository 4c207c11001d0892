"""The manual's code runs, its links lead somewhere, and its chart is current."""

import re
import shutil
from xml.etree import ElementTree

import chart
import pytest
from coco_files import scenes
from conftest import FRAMEWORKS
from manual import PAGES, ROOT, anchors, blocks, links
from record_files import encoded, write_tar, write_tfrecord
from support import class_folders, picture, save_images
from video_files import write_video

from rocal import Pipeline, backends, limits
from rocal.backends.gpu.driver import NoGpuError


@pytest.fixture(scope="module")
def data_sets(tmp_path_factory):
    """What the pages read."""
    root = tmp_path_factory.mktemp("manual")
    class_folders(root / "data/train", count=40)
    class_folders(root / "data/val", count=10)
    pictures = [picture(20 + n, 30) for n in range(8)]
    save_images(root / "scenes/images", pictures, "jpg")
    save_images(root / "scenes/masks", [each[..., 0] // 64 for each in pictures])
    for n in range(4):
        write_video(root / f"videos/train/class{n % 2}/{n}.mp4", count=20, seed=n)
        records = [{"image/encoded": encoded(n), "image/class/label": label} for label in (0, 1)]
        write_tfrecord(root / f"records/train-{n:05}", records)
        fields = {"jpg": encoded(n), "cls": b"1"}
        members = [(f"{n}{key}.{field}", data) for key in "ab" for field, data in fields.items()]
        write_tar(root / f"shards/train-{n:03}.tar", members)
    for folder in ("train2017", "annotations"):
        (root / "coco" / folder).mkdir(parents=True)
    annotations = scenes(root / "coco/train2017").path
    for kind in ("instances", "person_keypoints"):
        shutil.copy(annotations, root / f"coco/annotations/{kind}_train2017.json")
    return root


@pytest.fixture
def project(data_sets, tmp_path, monkeypatch):
    """A working directory with that data, on a machine with no GPU to choose."""

    def no_gpu(device_id):
        raise NoGpuError("the manual's code runs on the CPU")

    monkeypatch.setattr(backends, "open_gpu", no_gpu)
    monkeypatch.chdir(shutil.copytree(data_sets, tmp_path / "project"))
    names = {"__name__": "__main__"}
    yield names
    limits.reset()
    for value in names.values():
        if isinstance(value, Pipeline):
            value.close()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_code_runs_and_prints_what_it_says(page, project, capsys):
    for block in blocks(page, "python"):
        code = block.compile()
        if block.excused:
            continue
        assert not re.search(r"\w://|\bray\.init", block.text), "it would use the network"
        for module in re.findall(r"^(?:import|from) (\w+)", block.text, re.M):
            if module in FRAMEWORKS:
                pytest.importorskip(module)
        exec(code, project)
        printed = capsys.readouterr().out.splitlines()
        for promised in re.findall(r"^ *print\(.*\)  # (.*)", block.text, re.M):
            assert promised in printed


@pytest.mark.parametrize("page", PAGES)
def test_no_code_escapes_under_another_label(page):
    found = blocks(page)
    assert {block.language for block in found} <= {"python", "sh", "cpp", "text"}
    assert (ROOT / page).read_text().count("```") == 2 * len(found)


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if "://" not in link and not resolves(link)] == []


def test_readme_lists_every_page():
    assert set(PAGES[1:]) <= set(links("README.md"))


def test_chart_is_current():
    current = chart.chart(chart.README.read_text())
    assert chart.CHART.read_text() == current, "run `python tools/chart.py`"


def test_chart_draws_speeds_to_scale():
    table = "| Job | rocal | Beside |\n| <A> | 9 a second | 4x B & C, 50% of D |\n"
    drawn = ElementTree.fromstring(chart.chart(f"\n## Speed\n{table}"))
    widths = [int(bar.get("width")) / chart.LONGEST_BAR for bar in drawn.findall("{*}rect")]
    assert widths == [1 / 2, 1 / 8, 1]
    assert {"<A>", "9 a second", "B & C"} <= {text.text for text in drawn.findall("{*}text")}
