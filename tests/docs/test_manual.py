"""The manual's code runs, its links lead somewhere, and its chart is current."""

import re
import shlex
import shutil
import sys
from xml.etree import ElementTree

import chart
import pytest
from conftest import FRAMEWORKS
from support import class_folders, picture, save_images
from support.audio import save_sounds, speech_like
from support.coco_files import scenes
from support.legacy_records import datum, image_record, write_lmdb, write_recordio
from support.manual import PAGES, ROOT, anchors, blocks, links, pets
from support.record_files import encoded, write_tar, write_tfrecord
from support.video_files import write_video

from rocal import Pipeline, backends, cli, limits
from rocal.backends.gpu.driver import NoGpuError

# The user's own script, for commands that name one.
SCRIPT = """
from rocal import fn, pipeline_def

@pipeline_def(batch_size=8)
def train(root, size=32):
    files, labels = fn.readers.file(root)
    return fn.random_resized_crop(fn.decoders.image(files), size=size), labels
"""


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
        save_sounds(root / f"speech/train/{n}", [speech_like(9000 + 4000 * n)], "flac")
    (root / "caffe").mkdir()
    write_lmdb(root / "caffe/train_lmdb", [datum(each, 1) for each in pictures])
    write_recordio(root / "mxnet/train.rec", [image_record(encoded(n), n) for n in range(4)])
    for folder in ("train2017", "annotations"):
        (root / "coco" / folder).mkdir(parents=True)
    annotations = scenes(root / "coco/train2017").path
    for kind in ("instances", "person_keypoints"):
        shutil.copy(annotations, root / f"coco/annotations/{kind}_train2017.json")
    pets(root, pictures)
    (root / "package").mkdir()
    for script in ("train.py", "package/loaders.py"):
        (root / script).write_text(SCRIPT)
    return root


@pytest.fixture
def project(data_sets, tmp_path, monkeypatch):
    """The page's globals. It runs beside that data, with no GPU to choose."""

    def no_gpu(device_id):
        raise NoGpuError("the manual's code runs on the CPU")

    monkeypatch.setattr(backends, "open_gpu", no_gpu)
    monkeypatch.chdir(shutil.copytree(data_sets, tmp_path / "project"))
    names = {"__name__": "__main__"}
    yield names
    limits.reset()
    for module in ("package", "package.loaders"):
        sys.modules.pop(module, None)
    for value in names.values():
        if isinstance(value, Pipeline):
            value.close()


def check_offline(code):
    assert not re.search(r"\w://|\bray\.init", code), "start the block with `# Needs ...`"


def run_python(block, names, capsys):
    check_offline(block.text)
    for module in re.findall(r"^(?:import|from) (\w+)", block.text, re.M):
        if module in FRAMEWORKS:
            pytest.importorskip(module)
    exec(block.compile(), names)
    printed = capsys.readouterr().out.splitlines()
    for promised in re.findall(r"^ *print\(.*\)  # (.*)", block.text, re.M):
        assert promised in printed


def commands(block):
    return re.findall(r"^(?:python -m )?rocal (.*)", block.text.replace("\\\n", ""), re.M)


def run_command(line):
    check_offline(line)
    arguments = shlex.split(line, comments=True)
    briefly = ["--seconds", "0"] if arguments[0] == "bench" else []
    assert cli.main(arguments + briefly) == 0, line


def code_of(page):
    return [
        each for each in blocks(page, "python", "sh") if each.language != "sh" or commands(each)
    ]


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)))
def test_code_runs_and_prints_what_it_says(page, project, capsys):
    for block in code_of(page):
        if block.language == "sh":
            for line in [] if block.excused else commands(block):
                run_command(line)
        elif block.excused:
            block.compile()
        else:
            run_python(block, project, capsys)


def test_excerpts_from_the_seams_tests_are_up_to_date():
    excerpts = [each.text for each in blocks("docs/adding-an-op.md", "python")]
    named = [(re.match(r"# In (tests/loaders/seams/\S+)\.\n", text), text) for text in excerpts]
    quoted = [(found[1], text.splitlines()[1:]) for found, text in named if found]
    assert len(quoted) == 3
    for path, lines in quoted:
        assert set(lines) <= set((ROOT / path).read_text().splitlines())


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
    assert {page for page in PAGES[1:] if "reference/" not in page} <= set(links("README.md"))


def test_chart_is_current():
    current = chart.chart(chart.README.read_text())
    assert chart.CHART.read_text() == current, "run `python tools/chart.py`"


def test_chart_draws_speeds_to_scale():
    table = "| Job | rocal | Beside |\n| <A> | 9 a second | 4x B & C, 50% of D |\n"
    drawn = ElementTree.fromstring(chart.chart(f"\n## Speed\n{table}"))
    widths = [int(bar.get("width")) / chart.LONGEST_BAR for bar in drawn.findall("{*}rect")]
    assert widths == [1 / 2, 1 / 8, 1]
    assert {"<A>", "9 a second", "B & C"} <= {text.text for text in drawn.findall("{*}text")}
