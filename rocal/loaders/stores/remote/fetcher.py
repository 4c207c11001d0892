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
    read_message,
    write_message,
)
from rocal.loaders.stores.urls import scrubbed


class Fetcher:
    """Answers each request that arrives, many at a time."""

    def __init__(self, channel: socket.socket, settings: int) -> None:
        self._channel = channel
        self._settings = read_message(settings)
        self._client = Client(self._settings)
        self._tasks: set[asyncio.Task[None]] = set()

    def receive(self) -> None:
        try:
            number, descriptors, _, _ = socket.recv_fds(self._channel, NUMBER_BYTES, 2)
        except ConnectionError:
            number = b""
        if not number:
            os._exit(0)  # Threads may be waiting for the network.
        task = asyncio.create_task(self._answer(number, *descriptors))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _answer(self, number: bytes, message: int, *memory: int) -> None:
        try:
            job, arguments = read_message(message)
            outcome = await getattr(jobs, job)(self._client, *arguments, *memory)
        except DataError as error:
            outcome = error
        except MemoryError:
            outcome = MemoryError()
        except Exception as error:  # The parent is waiting, whatever has happened.
            cause = scrubbed(repr(error), self._settings.storage_options)
            outcome = DataError(f"a fetcher failed: {cause}")
        try:
            write_message(message, outcome)
            self._channel.send(number)
        except Exception:
            os._exit(1)
        for descriptor in (message, *memory):
            os.close(descriptor)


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
