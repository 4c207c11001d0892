"""A lock's holder is waited for while it makes progress, and no longer."""

import signal
import subprocess
import sys
import threading
import time

from rocal.runtime.file_lock import file_lock
from rocal.runtime.reading import progress

HOLDER = """
import pathlib, sys, time
from rocal.runtime.file_lock import file_lock
from rocal.runtime.reading import progress
with file_lock(pathlib.Path(sys.argv[1])) as locked:
    print(locked, flush=True)
    while True:
        progress()
        time.sleep(0.01)
"""


def test_a_stopped_holder_is_not_waited_for(tmp_path):
    command = [sys.executable, "-c", HOLDER, lock := tmp_path / "lock"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"True\n"
            holder.send_signal(signal.SIGSTOP)
            with file_lock(lock, 0.2) as locked:
                assert not locked
        finally:
            holder.kill()
    with file_lock(lock, 0.2) as locked:
        assert locked


def test_a_holder_that_makes_progress_is_waited_for(tmp_path):
    outcome = []

    def wait():
        with file_lock(tmp_path / "lock", 1) as locked:
            outcome.append(locked)

    with file_lock(tmp_path / "lock"):
        (waiter := threading.Thread(target=wait)).start()
        for _ in range(30):
            progress()
            time.sleep(0.05)
    waiter.join()
    assert outcome == [True]
