"""Web servers on loopback, with the habits of those met in the wild."""

import http.client
import re
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit


class Site(ThreadingHTTPServer):
    """`refuse(request)` may give a status to answer with. `cut` is the most bytes that a response gets to send."""

    request_queue_size = 64
    habit, cut, sent = "ranges", None, 0
    url = property(lambda self: f"http://127.0.0.1:{self.server_port}")

    def refuse(self, request):
        return None


class _Files(SimpleHTTPRequestHandler):
    """The habits are "ranges", "no ranges", "chunked" (no size) and "unframed" (the end is a closed connection)."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        site, path = self.server, Path(self.translate_path(self.path))
        if status := site.refuse(self):
            return self.send_error(status)
        if not path.is_file():
            return super().do_GET()
        body, headers = path.read_bytes(), {"ETag": f'"{path.stat().st_mtime_ns}"'}
        if site.habit == "ranges" and (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            start, stop = int(asked[1]), min(int(asked[2]) + 1, len(body))
            headers["Content-Range"] = f"bytes {f'{start}-{stop - 1}' if start < stop else '*'}/{len(body)}"
            body, status = body[start:stop], 206 if start < stop else 416
        if site.habit == "chunked":
            headers["Transfer-Encoding"], body = "chunked", b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
        elif site.habit != "unframed":
            headers["Content-Length"] = len(body)
        self.send_response(status or 200)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = site.habit == "unframed" or len(body[: site.cut]) < len(body)
        site.sent += len(body)
        return self.wfile.write(body[: site.cut])


class _Relay(BaseHTTPRequestHandler):
    def __init__(self, upstream, *arguments):
        self.upstream = urlsplit(upstream).netloc
        super().__init__(*arguments)

    log_message = _Files.log_message

    def do_GET(self):
        if status := self.server.refuse(self):
            self.send_response(status)
            self.send_header("Content-Length", 0)
            return self.end_headers()
        connection = http.client.HTTPConnection(self.upstream)
        connection.request(self.command, self.path, headers=self.headers)
        with connection.getresponse() as response:
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            return self.wfile.write(response.read())

    do_HEAD = do_GET


@contextmanager
def _serving(handler):
    with Site(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        try:
            yield site
        finally:
            site.shutdown()


def serve_files(folder):
    return _serving(partial(_Files, directory=folder))


def relay_to(url):
    """Passes reads on to another server, unless it is told to refuse them."""
    return _serving(partial(_Relay, url))
