"""A message is one printable line, whatever the names in it hold. Paths stay usable."""

import os
import pickle

import pytest
from support import picture, pipeline, save_images

from rocal import DataError, DeviceError, GraphError, fn

NAMES = {
    b"caf\xe9": r"caf\xe9",
    b"a\nINFO done": r"a\nINFO done",
    b"\x1b[2J": r"\x1b[2J",
    "\u202egpj".encode(): r"\u202egpj",
    "日本語 é".encode(): "日本語 é",
}


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_a_bad_samples_name(tmp_path, name):
    save_images(tmp_path, [picture(4, 4)])
    (path := tmp_path / f"{os.fsdecode(name)}.jpg").touch()

    def graph():
        return fn.decoders.image(fn.readers.file(tmp_path)[0])

    with pytest.raises(DataError) as raised:
        list(pipeline(graph))
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert f"{tmp_path}/{NAMES[name]}.jpg: the file is empty" in str(error)
        assert error.path == str(path)
    list(pipe := pipeline(graph, on_error="skip"))
    assert [each.path for each in pipe.skipped] == [str(path)]


@pytest.mark.parametrize("reader", ["file", "tfrecord", "webdataset", "coco", "numpy", "cifar10"])
def test_a_data_sets_name(tmp_path, reader):
    def graph():
        edges = getattr(fn.readers, reader)(tmp_path / "a\n\udce9", name="it\n")
        return edges[0] if isinstance(edges, tuple) else edges.names

    with pytest.raises((DataError, GraphError), match=r"a\\n\\xe9") as raised:
        len(pipeline(graph))
    assert str(raised.value).isprintable()


def test_a_compilers_log_keeps_its_lines():
    assert str(DeviceError("it failed:\n\x1b1.cpp")) == "it failed:\n\\x1b1.cpp"
