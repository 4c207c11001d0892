"""Machine code is loaded only if this user saved it, under this name."""

import os
import shutil
import signal
import subprocess

import pytest

from rocal import DeviceError, _cache
from rocal._cache import CodeEntry
from rocal.backends import compiled_steps


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    """The file of an entry whose key is "a"."""
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path))
    (entry := CodeEntry("steps-v1", "a")).save(b"code of a")
    assert load() == b"code of a"
    return tmp_path / "steps-v1" / entry.name


def load():
    return CodeEntry("steps-v1", "a").load()


def under_another_name(path):
    (other := CodeEntry("steps-v1", "b")).save(b"code of b")
    shutil.copyfile(path.with_name(other.name), path)


def as_a_link(path):
    path.symlink_to(path.rename(path.parent.with_name("elsewhere")))


TAMPERING = {
    "another name": under_another_name,
    "no name": lambda path: _cache.write_entry(path, b"code of a"),
    "writable by all": lambda path: path.chmod(0o602),
    "writable by the group": lambda path: (path.chmod(0o660), path.parent.chmod(0o770)),
    "link": as_a_link,
    "pipe": lambda path: (path.unlink(), os.mkfifo(path, 0o600)),
}


@pytest.mark.parametrize("how", TAMPERING)
def test_doubtful_code_is_replaced(saved, how):
    TAMPERING[how](saved)
    assert load() is None
    CodeEntry("steps-v1", "a").save(b"again")
    assert load() == b"again"


def test_an_open_folder_is_closed_or_else_not_used(saved, monkeypatch):
    saved.parent.chmod(0o777)
    with monkeypatch.context() as patch:
        patch.setattr(type(saved), "chmod", lambda path, mode: None)  # As on some network shares.
        assert load() is None
    assert load() == b"code of a"
    assert not saved.parent.stat().st_mode & 0o077


def test_another_users_code_is_not_loaded(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    assert load() is None


def test_an_oserror_from_a_signal_handler_is_not_taken_for_a_miss(monkeypatch):
    def handler(number, frame):
        raise TimeoutError("time is up")

    monkeypatch.setattr(_cache, "_verified", lambda entry: signal.raise_signal(signal.SIGUSR1))
    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(TimeoutError, match="time is up"):
            load()
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_a_compiler_that_was_killed_is_run_again(monkeypatch):
    step = "retried", "ROCAL_STEP(retried) { pixel[0] = 0; }", 1
    killed = b"c++: fatal error: Killed signal terminated program cc1plus"
    with monkeypatch.context() as patch:
        patch.setattr(
            subprocess, "run", lambda *a, **k: subprocess.CompletedProcess(a, 1, b"", killed)
        )
        with pytest.raises(DeviceError, match="Killed"):
            compiled_steps.compile_step(*step)
    assert compiled_steps.compile_step(*step)
