"""A fetcher process. fetchers.py describes its messages."""

import asyncio
import logging
import os
import socket
import sys

from rocal.errors import DataError
from rocal.loaders.stores.remote import jobs
from rocal.loaders.stores.remote.client import Client
from rocal.loaders.stores.remote.fetchers import (
    HEARTBEAT_SECONDS,
    NUMBER_BYTES,
    passing_error,
)
from rocal.loaders.stores.urls import scrubbed
from rocal.runtime.processes import read_message, write_message


class Fetcher:
    """Answers each request that arrives, many at a time."""

    def __init__(self, channel: socket.socket, settings: int) -> None:
        self._channel = channel
        self._settings = read_message(settings)
        self._client = Client(self._settings)
        self._tasks: dict[bytes, asyncio.Task[None]] = {}

    def receive(self) -> None:
        try:
            number, descriptors, _, _ = socket.recv_fds(self._channel, NUMBER_BYTES, 2)
        except ConnectionError:
            number = b""
        if not number:
            os._exit(0)  # Threads may be waiting for the network.
        if descriptors:
            self._tasks[number] = asyncio.create_task(self._answer(number, *descriptors))
        elif task := self._tasks.get(number):  # It must have begun, or it would never answer.
            asyncio.get_running_loop().call_soon(task.cancel)

    async def _answer(self, number: bytes, message: int, *memory: int) -> None:
        try:
            job, arguments = read_message(message)
            outcome = await getattr(jobs, job)(self._client, *arguments, *memory)
        except DataError as error:
            outcome = error
        except asyncio.CancelledError:
            outcome = None
        except MemoryError:
            outcome = MemoryError()
        except Exception as error:  # The parent is waiting, whatever has happened.
            cause = scrubbed(repr(error), self._settings.storage_options)
            outcome = passing_error(f"a fetcher failed: {cause}")
        try:
            write_message(message, outcome)
            self._channel.send(number)
        except Exception:
            os._exit(1)
        for descriptor in (message, *memory):
            os.close(descriptor)
        del self._tasks[number]


async def main() -> None:
    logging.disable()  # The libraries' messages hold whole URLs.
    channel, settings, parent = map(int, sys.argv[1:])
    fetcher = Fetcher(socket.socket(fileno=channel), settings)
    asyncio.get_running_loop().add_reader(channel, fetcher.receive)
    while os.getppid() == parent:  # A fork of the parent could keep the socket open.
        os.utime(settings)
        await asyncio.sleep(HEARTBEAT_SECONDS)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(main())
