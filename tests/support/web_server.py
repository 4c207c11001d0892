"""Serves a folder on loopback, with byte ranges, and with faults on demand."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class WebServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, root, tls=None, handler=None):
        super().__init__(("127.0.0.1", 0), handler or Handler)
        self.root = root
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests = []  # Each one's path, headers, and number of bytes.
        # Given a name and a range: None, a status, "drop", "cut", "hang" or "no ranges".
        # A status may come in a pair with its headers.
        self.fault = lambda name, start, end: None
        self.version_of = lambda status: {"ETag": f'"{status.st_mtime_ns}"'}
        self.pause = 0  # Seconds after each 64 KiB of a reply.
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def name_of(self, path):
        return unquote(path.partition("?")[0])[1:]

    def reads(self):
        """The requests for more than an object's size."""
        return [request for request in self.requests if request[2] > 1]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        name = self.server.name_of(self.path)
        start, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        self.server.requests.append((self.path, self.headers, last + 1 - start))
        file, fault = self.server.root / name, self.server.fault(name, start, last + 1)
        if fault == "hang":
            self.server.closing.wait()
        self.close_connection = fault in ("drop", "hang", "cut")
        if fault in ("drop", "hang"):
            return
        if isinstance(fault, tuple):
            self._head(fault[0], 0, fault[1])
            return
        if isinstance(fault, int) or not file.is_file():
            self._head(fault or 404, 0)
            return
        status = file.stat()
        if start >= status.st_size:
            self._head(416, 0)
            return
        headers = self.server.version_of(status)
        with file.open("rb") as stored:
            if fault == "no ranges":
                data = stored.read()
            else:
                stored.seek(start)
                data = stored.read(last + 1 - start)
                headers["Content-Range"] = f"bytes {start}-{start + len(data) - 1}/{status.st_size}"
        self._head(200 if fault == "no ranges" else 206, len(data), headers)
        data = data[: len(data) // 2] if fault == "cut" else data
        for at in range(0, len(data), 1 << 16):
            self.wfile.write(data[at : at + (1 << 16)])
            self.server.closing.wait(self.server.pause)

    def _head(self, status, length, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": length, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
