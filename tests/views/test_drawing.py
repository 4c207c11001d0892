"""Pipeline.draw: its SVG and DOT read back."""

import re
from itertools import combinations
from xml.etree import ElementTree

import pytest
from support import class_folders, pipeline
from support.random_graphs import SAMPLES, RandomGraph, write_data

from rocal import ArgumentError, fn
from rocal.views.sheet import contact_sheet

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("drawing"), 4)


def recipe(root, last="normal", **options):
    def graph():
        files, labels = fn.readers.file(root, name="files")
        images = fn.decoders.image(files, name="jpeg")
        fn.blur(images, name="spare")
        images = fn.random_resized_crop(images, size=16, name="small")
        mirror = fn.random.coin_flip(name="coin")
        return fn.crop_mirror_normalize(
            images, mirror=mirror, output_layout="NCHW", name=last
        ), labels

    return pipeline(graph, **options)


def panels(svg):
    """For each: its boxes, as lines of text and a rectangle's attributes, which labels lack."""
    return [
        [
            (
                [text.text for text in box.iter(f"{SVG}text")],
                dict(*(r.attrib for r in box.iter(f"{SVG}rect"))),
            )
            for box in panel.findall(f"{SVG}g")
        ]
        for panel in ElementTree.fromstring(svg).findall(f"{SVG}g")
    ]


def test_before_and_after_fusion(root, tmp_path):
    drawing = recipe(root).draw(tmp_path / "graph.svg")
    assert (tmp_path / "graph.svg").read_text() == drawing._repr_svg_() == drawing.svg
    before, after = panels(drawing.svg)
    frames = {tuple(lines[:2]): frame for lines, frame in before if frame}
    assert list(frames) == [
        ("files", "readers.file"),
        ("jpeg", "decoders.image"),
        ("spare", "blur"),
        ("small", "random_resized_crop"),
        ("coin", "random.coin_flip"),
        ("normal", "crop_mirror_normalize"),
        ("output 0",),
        ("output 1",),
    ]
    assert [key for key, frame in frames.items() if "stroke-dasharray" in frame] == [
        ("spare", "blur")
    ]
    assert (["uint8 NHWC", "up to [16, 16, 3]"], {}) in before

    passes = {lines[0]: (lines[1:], frame) for lines, frame in after if frame}
    assert list(passes) == [
        "read",
        "windowed decode",
        "plan",
        "fused stage",
        "output 0",
        "output 1",
    ]
    names, frame = passes["fused stage"]
    assert names == ["small", "normal"]
    assert [key[0] for key in frames if frames[key]["fill"] == frame["fill"]] == names
    assert (["float32 NCHW", "up to [3, 16, 16]"], {}) in after


def test_without_fusion_each_op_is_a_stage(root):
    headings = [
        lines[0] for lines, frame in panels(recipe(root, optimize=False).draw().svg)[1] if frame
    ]
    assert headings[:5] == ["read", "decode", "stage", "plan", "stage"]


def test_dot_has_the_arrows(root, tmp_path):
    recipe(root).draw(tmp_path / "graph.dot")
    after = (tmp_path / "graph.dot").read_text().partition("cluster_1")[2]
    headings = dict(re.findall(r'(\w+) \[label="([^"\\]*)', after))
    assert {(headings[a], headings[b]) for a, b in re.findall(r"(\w+) -> (\w+)", after)} == {
        *[("read", "encoded"), ("encoded", "windowed decode")],
        *[("windowed decode", "uint8 NHWC"), ("uint8 NHWC", "fused stage")],
        *[("plan", "int32"), ("int32", "fused stage")],
        *[("fused stage", "float32 NCHW"), ("float32 NCHW", "output 0")],
        *[("read", "labels"), ("labels", "output 1")],
    }


def test_names_stay_text(root, tmp_path):
    drawing = recipe(root, '</text><script>"猫"&amp;\\N\0\udcff').draw(tmp_path / "graph.dot")
    for boxes in panels(drawing.svg):
        assert any('</text><script>"猫"&amp;\\N\\x00\\xff' in lines for lines, _ in boxes)
    assert r"\"猫\"&amp;amp;\\N\\x00\\xff" in (tmp_path / "graph.dot").read_text("utf-8")


def test_an_unknown_format_is_refused(root, tmp_path):
    with pytest.raises(ArgumentError, match=r"\.svg or \.dot"):
        recipe(root).draw(tmp_path / "graph.png")
    assert not list(tmp_path.iterdir())


def test_random_graphs_can_be_drawn_traced_and_shown(tmp_path):
    write_data(tmp_path)
    for seed in range(20):
        pipe = pipeline(RandomGraph(tmp_path, seed), SAMPLES, seed=seed, num_threads=1)
        drawn = panels(pipe.draw().svg)
        for boxes in drawn:
            keys = "x", "y", "width", "height"
            frames = [[float(frame[key]) for key in keys] for _, frame in boxes if frame]
            for (x, y, w, h), (u, v, s, t) in combinations(frames, 2):
                assert x + w < u or u + s < x or y + h < v or v + t < y, f"seed {seed} overlaps"
        stages = sum(lines[0].endswith("stage") for lines, _ in drawn[1])
        assert stages == pipe.explain().count("\nstage ")
        with pipe.trace() as trace:
            batch = next(iter(pipe))
        pipe.close()
        assert sum(key.startswith("threads: stage") for key in trace.seconds()) <= stages
        assert contact_sheet(batch, size=16).ndim == 3
