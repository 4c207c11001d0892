"""Stands between a client and a server on loopback, delaying every request and failing some.

Takes the server's port, seconds of delay and the share that fails. Prints its own port, and then
its counts of requests, failures and megabytes for each line of input. Requests must have no body.
"""

import contextlib
import fcntl
import os
import random
import socket
import sys
import threading
import time

UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"
PIPE_BYTES = 1 << 20

port, delay, failing = int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])
draws, outcomes, relayed = random.Random(0), [], []


def relay_replies(server: socket.socket, client: socket.socket) -> None:
    """Without copying, since the proxy shares the cores with what is measured."""
    out, into = os.pipe()
    with contextlib.suppress(OSError):
        fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    with contextlib.suppress(OSError):
        while left := os.splice(server.fileno(), into, PIPE_BYTES):
            relayed.append(left)
            while left:
                left -= os.splice(out, client.fileno(), left)
        client.shutdown(socket.SHUT_RDWR)
    os.close(out)
    os.close(into)


def serve(client: socket.socket) -> None:
    with client, socket.create_connection(("127.0.0.1", port)) as server:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (replies := threading.Thread(target=relay_replies, args=(server, client))).start()
        with contextlib.suppress(OSError), client.makefile("rb") as lines:
            request = b""
            for line in lines:
                request += line
                if line != b"\r\n":
                    continue
                time.sleep(delay)
                outcomes.append((draw := draws.random()) < failing)
                if draw < failing / 2:  # Half of the failures are dropped connections.
                    break
                client.sendall(UNAVAILABLE) if draw < failing else server.sendall(request)
                request = b""
        with contextlib.suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)
        replies.join()


def accept(listener: socket.socket) -> None:
    while True:
        threading.Thread(target=serve, args=[listener.accept()[0]]).start()


listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
threading.Thread(target=accept, args=[listener], daemon=True).start()
print(listener.getsockname()[1], flush=True)
for _ in sys.stdin:
    print(len(outcomes), sum(outcomes), sum(relayed) // 10**6, flush=True)
    relayed.clear()
    outcomes.clear()
os._exit(0)
