"""The user name, password and query of a URL reach no message, name, state or report."""

import contextlib
import json
import pickle
import random
import traceback
from pathlib import Path

import pytest
from support import pipeline
from support.cli import rocal
from support.record_files import encoded, write_tar
from support.web_server import WebServer

from rocal import DataError, GraphError, RocalError, fn
from rocal.errors import without_secrets

# No store has this scheme, so nothing connects.
URLS = [
    "nostore://SECRET:SECRET@bucket/a.jpg",
    "nostore://user:SECRET/SECRET@bucket/a.jpg",
    "nostore://bucket/a.jpg?sig=SECRET&se=SECRET",
]
READERS = {
    "file": lambda url: fn.readers.file(url)[0],
    "file_list": lambda url: fn.readers.file(file_list=url)[0],
    "tfrecord": lambda url: fn.readers.tfrecord([url])["a"],
    "webdataset": lambda url: fn.readers.webdataset(url)["a"],
    "coco": lambda url: fn.readers.coco(url, file_root=".")[2],
    "video": lambda url: fn.readers.video(2, file_root=url),
    "sequence_reader": lambda url: fn.readers.sequence_reader(url, 2),
    "numpy": lambda url: fn.readers.numpy(url),
    "numpy files": lambda url: fn.readers.numpy(files=[url]),
    "cifar10": lambda url: fn.readers.cifar10(url),
    "wrong type": lambda url: fn.readers.file([url])[0],
    "external": lambda url: fn.decoders.image(fn.external_source(samples=[(url, 0)])[0]),
}


@pytest.fixture(autouse=True)
def settings(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("ROCAL_REMOTE_RETRIES", "0")


@pytest.mark.parametrize("reader", READERS)
def test_no_error_has_a_secret(reader):
    for url in [*URLS, Path(URLS[0])]:
        with pytest.raises(RocalError, match="bucket") as caught:
            list(pipeline(lambda url=url: READERS[reader](url)))
        error = caught.value
        shown = [*traceback.format_exception(error), repr(pickle.loads(pickle.dumps(error)))]
        assert "SECRET" not in "".join(shown)


def test_a_reader_of_paths_says_that_it_takes_no_url():
    with pytest.raises(GraphError, match=r"file system, not the URL nostore://bucket/a\.jpg"):
        len(pipeline(lambda: fn.readers.numpy(URLS[0])))


def all_that_is_told(pipe):
    names = [list(batch[1]) for batch in pipe]
    return repr([names, list(pipe.skipped), pipe.state_dict(), str(pipe.explain()), pipe.stats()])


def decoded(**arguments):
    def graph():
        files = fn.readers.file(**arguments)[0]
        return fn.decoders.image(files), files.names

    return pipeline(graph, on_error="skip")


@pytest.mark.parametrize("form", ["{} 0", '"{}",0'])
def test_urls_in_a_list_are_bad_samples_without_secrets(tmp_path, form, capsys):
    (tmp_path / "a.jpg").write_bytes(encoded(0))
    (path := tmp_path / "list.txt").write_text("\n".join(map(form.format, ["a.jpg", *URLS])))
    told = all_that_is_told(decoded(file_list=path))
    for options in ([], ["--json"]):
        told += "".join(rocal(capsys, "check", path, *options, status=1))
    assert "nostore://bucket/a.jpg" in told
    assert "SECRET" not in told


def test_a_bad_line_is_quoted_without_secrets(tmp_path):
    (path := tmp_path / "list.txt").write_text(f"a.jpg 0\nnostore://user:{'SECRET,' * 50}@bucket/a")
    with pytest.raises(DataError, match=r"line 2: .*nostore://bucket/a") as caught:
        len(decoded(file_list=path))
    assert "SECRET" not in str(caught.value)


def test_a_data_set_at_a_url_tells_no_secret(tmp_path, capsys):
    pytest.importorskip("fsspec")
    (tmp_path / "a.jpg").write_bytes(encoded(0))
    (tmp_path / "list.txt").write_text("a.jpg 0\ngone.jpg 1\n")
    write_tar(tmp_path / "a.tar", [("a.jpg", encoded(0)), ("b.jpg", b"damaged")])
    with contextlib.closing(WebServer(tmp_path)) as web:
        url = web.url.replace("://", "://user:SECRET@") + "/{}?token=SECRET"
        with contextlib.closing(decoded(file_list=url.format("list.txt"))) as pipe:
            told = all_that_is_told(pipe)
        told += json.dumps(rocal(capsys, "check", url.format("a.tar"), "--json", status=1))
    assert "gone.jpg" in told
    assert "a.tar, sample 1" in told
    assert "SECRET" not in told


@pytest.mark.parametrize(
    "arguments",
    [[".", URLS[0]], [".", "--storage-options", "{secret: SECRET}"], [".", "--root", URLS[2]]],
)
def test_misuse_of_the_command_line_tells_no_secret(capsys, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    assert "SECRET" not in rocal(capsys, "check", *arguments, status=2).err


def test_only_the_secrets_go():
    rng = random.Random(0)
    places = ["https://host:8080/a@2x.png", "hf://datasets/a/b@main/c", "http://[::1]:80/a@b"]
    for _ in range(300):
        place = rng.choice(places)
        password = "x" + "".join(rng.choices("a1/+=%:#?", k=8))
        user = rng.choice(["", "me@", f"me:{password}@", "me:a@b@"])
        url = place.replace("://", f"://{user}") + rng.choice(["", "?a=1&b=c:/d,e"])
        around = rng.choice(["cannot read {}: it is gone", "['{}', 'a']", "/root/{}", "s3://a,{}."])
        assert without_secrets(around.format(url)) == around.format(place)
    for text in ["no file matches s3://bucket/part-?.tar", "a@b.jpg?", "C:/users/a@b/c.jpg"]:
        assert without_secrets(text) == text


def test_a_url_from_a_python_source_is_skipped_without_secrets():
    rows = [(encoded(0),), *((url,) for url in URLS), (Path(URLS[0]),)]
    pipe = pipeline(lambda: fn.decoders.image(fn.external_source(samples=rows)[0]), on_error="skip")
    assert sum(batch.valid.sum() for batch in pipe) == 1
    assert "nostore://bucket/a.jpg" in repr(list(pipe.skipped))
    assert "SECRET" not in repr([list(pipe.skipped), pipe.state_dict()])
