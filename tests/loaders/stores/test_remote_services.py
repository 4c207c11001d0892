"""Each kind of server is asked as its documentation says. All of them are on loopback."""

import asyncio
import contextlib
import hashlib
import json
import shutil
import threading
import time
from urllib.parse import unquote

import pytest
from support import class_folders, remote_data
from support.remote_data import everything, files, tars, write_shards
from support.web_server import Handler, WebServer

from rocal import DataError
from rocal.loaders.stores.file_set import File
from rocal.loaders.stores.remote.client import Client
from rocal.loaders.stores.remote.services.service import Unavailable, check_status
from rocal.loaders.stores.remote.settings import Settings
from rocal.loaders.stores.urls import identity

cache, web = remote_data.cache, remote_data.web

fsspec = pytest.importorskip("fsspec")


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "120"}, 120),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:30 GMT", "Date": "21 Oct 2015 07:28 GMT"}, 30),
        ({"RateLimit": '"resolvers";r=0;t=55'}, 55),
        ({"RateLimit": '"resolvers";r=9;t=55'}, 0),
        ({"Retry-After": "soon"}, 0),
    ],
)
def test_how_long_a_server_asks_to_be_left_alone(headers, seconds):
    with pytest.raises(Unavailable) as caught:
        check_status(429, headers)
    assert caught.value.seconds == seconds


def test_no_retry_is_spent_before_the_server_allows(web, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCAL_REMOTE_RETRIES", "1")
    write_shards(tmp_path, shards=1)
    times = []

    def limited(*request):
        times.append(time.monotonic())
        return (429, {"Retry-After": 1}) if times[-1] < times[0] + 1 else None

    web.fault = limited
    assert everything(tars(f"{web.url}/0.tar")) == everything(tars(tmp_path))
    web.fault = lambda *request: (503, {"Retry-After": 86400})
    with pytest.raises(DataError, match="takes no requests for 86") as caught:
        len(tars(f"{web.url}/0.tar"))
    assert caught.value.passing


def test_a_redirect_keeps_its_escapes(web, tmp_path):
    write_shards(tmp_path, shards=1)
    shutil.copy(tmp_path / "0.tar", tmp_path / "a b.bin")
    query = "?name=attachment%3B+filename%2A%3DUTF-8%27%27a%2f%7e&Signature=x"
    web.fault = lambda name, *_: (
        (302, {"Location": f"/a b.bin{query}"}) if name == "0.tar" else None
    )
    assert everything(tars(f"{web.url}/0.tar")) == everything(tars(tmp_path / "0.tar"))
    assert {path for path, _, _ in web.requests} == {"/0.tar", f"/a%20b.bin{query}"}


@pytest.mark.parametrize("name", ["id", "skip", "st"])
def test_urls_that_differ_only_in_their_query_are_different_objects(web, tmp_path, name):
    write_shards(tmp_path, shards=1)
    shard = (tmp_path / "0.tar").read_bytes()
    (tmp_path / "1.tar").write_bytes(shard.replace(b"3" + bytes(511), b"7" + bytes(511)))
    web.name_of = lambda path: f"{path[-1]}.tar"
    web.version_of = lambda status: {"ETag": '"1"'}  # It need only tell one URL's versions apart.
    url, expected = f"{web.url}/get?{name}={{0,1}}", everything(tars(tmp_path))[0]
    assert everything(tars(url))[0] == expected


def test_such_urls_keep_an_index_each(web, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCAL_REMOTE_CACHE_GB", "0")
    write_shards(tmp_path, padding=100_000)
    web.name_of = lambda path: f"{path[-1]}.tar"
    for _ in range(2):
        web.requests.clear()
        with contextlib.closing(tars(web.url + "/get?id={0,1}")) as pipe:
            len(pipe)
    assert max(count for *_, count in web.requests) < 200_000  # Only records, to see their fields.


def test_only_a_signature_and_what_goes_with_it_leave_a_url_the_same():
    for query in [
        "X-Amz-Date={0}&X-Amz-Signature={0}",
        "X-Goog-Date={0}&X-Goog-Signature={0}",
        "Expires={0}&Signature={0}&Key-Pair-Id={0}",
        "st={0}&se={0}&skoid={0}&sig={0}",
    ]:
        url = "https://host/a?skip={1}&" + query
        assert identity(url.format(1, 0)) == identity(url.format(2, 0))
        assert identity(url.format(1, 0)) != identity(url.format(1, 1))


def test_file_urls_follow_links_as_paths_do(tmp_path):
    (real := tmp_path / "real").mkdir()
    class_folders(real)
    (root := tmp_path / "root").mkdir()
    (root / "class0").symlink_to(real / "class0")
    (root / "class1").mkdir()
    for file in (real / "class1").iterdir():
        (root / "class1" / file.name).symlink_to(file)
    (root / "class1/nowhere.jpg").symlink_to("gone")
    (root / "class1/itself.jpg").symlink_to("itself.jpg")
    local, remote = (files({"on_error": "skip"}, file_root=f"{s}{root}") for s in ("", "file://"))
    assert everything(remote) == everything(local)
    assert len(remote.skipped) == 2
    (root / "class1/up").symlink_to(root)
    with pytest.raises(DataError, match="class1/up is a link to a folder that contains it"):
        len(files(file_root=f"file://{root}"))


def test_ftp_takes_the_host_and_the_user_from_the_url(tmp_path):
    pytest.importorskip("pyftpdlib")
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.servers import FTPServer

    class Login(FTPHandler):
        authorizer, auth_failed_timeout = DummyAuthorizer(), 0.01

    Login.authorizer.add_user("me", "hush", str(class_folders(tmp_path, count=24)))
    server, done = FTPServer(("127.0.0.1", 0), Login), threading.Event()

    def serve():
        while not done.is_set():
            server.serve_forever(0.01, blocking=False, handle_exit=False)
        server.close_all()

    (thread := threading.Thread(target=serve)).start()
    try:
        url = f"ftp://me:hush@127.0.0.1:{server.address[1]}/"
        assert everything(files(file_root=url)) == everything(files(file_root=tmp_path))
        with pytest.raises(DataError, match=r"530 Authentication failed\.$"):
            len(files(file_root=url.replace("hush", "wrong")))
    finally:
        done.set()
        thread.join()


class SlowLink(fsspec.AbstractFileSystem):
    """Has one file, of which a read of over 100,000 bytes does not end in time."""

    data, released = bytes(range(256)) * 1000, threading.Event()

    def info(self, path):
        return {"type": "file", "size": len(self.data)}

    def cat_file(self, path, start, end):
        if end - start > 100_000:
            self.released.wait()
        return self.data[start:end]


def test_any_file_system_is_asked_for_less_after_a_timeout(tmp_path):
    fsspec.register_implementation("slow", SlowLink, clobber=True)
    client, size = Client(Settings({}, tmp_path, 0, 0.3, 2)), len(SlowLink.data)
    try:
        assert asyncio.run(client.fetch(File("slow://a", size), 0, size)) == SlowLink.data
    finally:
        SlowLink.released.set()


class MockHub(Handler):
    """The Hub's API for the repository me/set, whose commits are the server's subfolders."""

    def do_GET(self):
        path, _, query = self.path.partition("?")
        if "/resolve/" in path:
            return super().do_GET()
        self.server.calls.append(path)
        kind, _, rest = unquote(path).removeprefix("/api/datasets/me/set/").partition("/")
        reply = {"id": "me/set", "sha": self.server.commit}
        if kind == "tree":
            root, folder = self.server.root / rest.partition("/")[0], self.server.root / rest
            if not folder.is_dir():
                return self._head(404, 0, {"X-Error-Code": "EntryNotFound"})
            found = folder.glob("**/*" if "recursive=true" in query.lower() else "*")
            reply = [described(each, root) for each in found]
        self._head(200, len(body := json.dumps(reply).encode()))
        return self.wfile.write(body)


def described(path, root):
    data = path.read_bytes() if path.is_file() else b""
    return {
        "type": "file" if path.is_file() else "directory",
        "path": str(path.relative_to(root)),
        "size": len(data),
        "oid": hashlib.sha1(data).hexdigest(),
    }


@pytest.fixture
def hub(tmp_path, cache, monkeypatch):
    pytest.importorskip("huggingface_hub")
    with contextlib.closing(WebServer(tmp_path, handler=MockHub)) as server:
        server.calls, server.commit = [], "a" * 40
        server.name_of = lambda path: unquote(path).partition("/resolve/")[2]
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(cache))
        monkeypatch.setenv("HF_TOKEN", "hf_made_up")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield server


def test_the_hub_is_read_at_one_commit_and_cached_by_contents(hub, tmp_path):
    first, url = write_shards(tmp_path / hub.commit, shards=6), "hf://datasets/me/set/{0..5}.tar"
    pipe = tars(url)
    len(pipe)
    hub.commit = "b" * 40
    shutil.copytree(first, second := tmp_path / hub.commit)
    shutil.copy(first / "0.tar", second / "5.tar")
    assert everything(pipe) == everything(tars(first))
    assert len(hub.calls) <= 3
    assert {headers["Authorization"] for _, headers, _ in hub.requests} == {"Bearer hf_made_up"}
    hub.requests.clear()
    assert everything(tars(url)) == everything(tars(second))
    assert [path for path, _, _ in hub.requests] == [f"/datasets/me/set/resolve/{'b' * 40}/5.tar"]


def test_many_folders_on_the_hub_take_few_calls(hub, tmp_path):
    (root := tmp_path / hub.commit / "train").mkdir(parents=True)
    class_folders(root)
    for number in range(30):
        shutil.copytree(root / "class0", root / f"more {number}")
    remote = files(file_root="hf://datasets/me/set/train")
    assert everything(remote) == everything(files(file_root=root))
    assert len(hub.calls) <= 8
