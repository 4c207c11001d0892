"""Starts rocal's helper processes by forking a server that has already imported their modules.

A real start takes 0.3 s, and the tests of video, audio and LMDB files make over a thousand. The
helpers run the same code either way. Tests of how they start and stop must not use this.
"""

import contextlib
import importlib
import multiprocessing
import os
import subprocess
import sys
from multiprocessing.connection import Connection

MODULES = ["rocal.loaders.decoders.video.worker", "rocal.loaders.formats.records.lmdb_scan"]
TimeoutExpired, DEVNULL = subprocess.TimeoutExpired, subprocess.DEVNULL


def Popen(command, **options):
    """With the names above, this lets the module stand in for `subprocess`."""
    if command[2] not in MODULES:
        return subprocess.Popen(command, **options)
    return Fork(command[2], options["pass_fds"], options["env"])


class Fork:
    def __init__(self, module, descriptors, environment):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(MODULES)
        with contextlib.ExitStack() as stack:
            # multiprocessing passes a descriptor on if it is wrapped in a Connection.
            passed = [stack.enter_context(Connection(os.dup(each))) for each in (2, *descriptors)]
            arguments = module, environment, *passed
            self._process = context.Process(target=run, args=arguments, daemon=True)
            self._process.start()

    def kill(self):
        self._process.kill()

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self._process.exitcode


def run(module, environment, stderr, *passed):
    os.dup2(stderr.fileno(), 2)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = [module, *(str(each.fileno()) for each in passed), str(os.getppid())]
    with contextlib.suppress(ConnectionError):
        importlib.import_module(module).main()
