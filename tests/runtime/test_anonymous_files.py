"""Shared memory works in a Python that has no `os.memfd_create`, such as conda-forge's."""

import contextlib
import os

from rocal.runtime.processes import SharedMemory


def test_shared_memory_needs_no_memfd_create_in_os(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with contextlib.closing(SharedMemory()) as pool:
        buffer = pool.take(5)
        descriptor = buffer.owner[0].fileno()
        os.pwrite(descriptor, b"hello", 0)
        assert buffer.array()[:5].tobytes() == b"hello"
        assert not os.get_inheritable(descriptor)
