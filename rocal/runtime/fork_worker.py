"""The life of a forked worker. See forks.py."""

import contextlib
import gc
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from rocal.runtime.fork_messages import NUMBER, Item, dump, load, portable, send

IDLE = -1  # In place of the item that a worker is making.

_ORPHAN_CHECK_SECONDS = 1.0


def serve(
    channel: socket.socket, parents: socket.socket, make: Callable[[Item], Any], busy: Any
) -> NoReturn:
    """Answers requests until the parent has gone. It never returns into the code that forked it."""
    status = 1
    try:
        parent = os.getppid()
        parents.close()
        _become_worker()
        channel.settimeout(_ORPHAN_CHECK_SECONDS)
        while os.getppid() == parent:  # Another fork of the parent could keep the socket open.
            with contextlib.suppress(TimeoutError):
                message, descriptors, _, _ = socket.recv_fds(channel, NUMBER.size, 1)
                if not message:
                    break
                items = load(descriptors[0])
                os.close(descriptors[0])
                _reply(channel, NUMBER.unpack(message)[0], _make_all(make, items, busy))
        status = 0
    except ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _become_worker() -> None:
    gc.freeze()  # The parent's garbage may hold its GPU memory, its threads or its files.
    sys.setprofile(None)
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):  # The parent's may save a checkpoint.
            signal.signal(number, signal.SIG_DFL)
    # Signals to the whole job, such as Ctrl-C, are the parent's to handle.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    if opencv := sys.modules.get("cv2"):
        opencv.setNumThreads(0)  # This turns its own threads off.


def _make_all(make: Callable[[Item], Any], items: Sequence[Item], busy: Any) -> Any:
    results = []
    try:
        for item in items:
            busy[:] = item[0], time.monotonic()
            results.append(make(item))
    except Exception as error:
        return portable(error)
    finally:
        busy[0] = IDLE
        sys.stdout.flush()
    return results


def _reply(channel: socket.socket, number: int, results: Any) -> None:
    with dump(results) as file:
        while True:
            with contextlib.suppress(TimeoutError, BlockingIOError):  # The parent reads in next().
                return send(channel, number, file)
