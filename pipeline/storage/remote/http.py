"""Files on a web server, for reading. A folder is an index page, such as Apache's or nginx's.

fsspec's driver lends its session and options. Its own requests take any failure for a missing file.
"""

import asyncio
import errno
import html
import io
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, BinaryIO, NoReturn, Self, TypeVar, cast
from urllib.parse import quote, unquote, urljoin, urlsplit

import aiohttp
import yarl
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem

from pipeline.storage import compression
from pipeline.storage.places import UNREADABLE, Entry, Place
from pipeline.storage.ranged import RangedReads
from pipeline.storage.remote import credentials

Result = TypeVar("Result")

_PAUSES = (0.25, 0.5, 1, 2, 4)  # seconds before each retry
_LONGEST_PAUSE = 30
_PASSING = {408, 429, 500, 502, 503, 504}
_DROPPED = (aiohttp.ClientPayloadError, aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, TimeoutError)
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=60)  # none for the whole, which may take hours
_HEAD_BYTES = 1024
_GUESSED_SIZE = 64 << 20  # for planning, where the server does not say
_INDEX_TITLE = re.compile(rb"<title>\s*(Index of|Directory listing for) ", re.IGNORECASE)
_LINK = re.compile(r"""<a\s[^>]*?href=(["'])(.*?)\1""", re.IGNORECASE)
_NO_RANGES = "this server does not serve byte ranges, so only LibSVM text can be read from it; download the file first"


@dataclass(frozen=True)
class HttpPlace(Place):
    """`path` is the percent-encoded URL without its `ending`: a last slash, and the query."""

    ending: str = field(repr=False)
    fs: HTTPFileSystem = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def __str__(self) -> str:
        return credentials.hide_in_url(self.path)

    __repr__ = __str__

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=f"{self.path}/{quote(name, safe='/=')}", ending=self.ending.removeprefix("/"))

    @property
    def name(self) -> str:
        return unquote(urlsplit(self.path).path.rpartition("/")[2])

    @property
    def parent(self) -> Self:
        return replace(self, path=self.path.rpartition("/")[0]) if self.name else self

    def names_below(self, folder: Place) -> list[str] | None:
        names = super().names_below(folder)
        return names and [unquote(name) for name in names]

    def run(self, function: Callable[..., Awaitable[Result]], *arguments: Any) -> Result:
        with credentials.hidden(str(self), self.secrets):
            return sync(self.fs.loop, function, *arguments)

    async def get(self, use: Callable[[aiohttp.ClientResponse], Awaitable[Result]], **headers: str) -> Result:
        """What `use` makes of the response, which is its to close. A failure that may pass is retried."""
        session, url = await self.fs.set_session(), yarl.URL(self.path + self.ending, encoded=True)
        options = {"timeout": _TIMEOUT} if "timeout" not in self.fs.client_kwargs else {}
        options |= self.fs.kwargs | {"auto_decompress": False}
        headers = {**self.fs.kwargs.get("headers", {}), "Accept-Encoding": "identity", **headers}
        pauses = iter(_PAUSES)
        while True:
            pause = next(pauses, 0)
            try:
                response = await session.get(url, **options | {"headers": headers})
                if response.status in (200, 206):
                    return await use(response)
            except _DROPPED as error:
                if not pause or isinstance(error, aiohttp.ClientConnectorError):
                    raise
            else:
                response.close()
                if not pause or response.status not in _PASSING:
                    raise credentials.http_error(response.status)
                asked = response.headers.get("Retry-After", "")
                pause = min(max(pause, int(asked)), _LONGEST_PAUSE) if asked.isdecimal() else pause
            await asyncio.sleep(pause)

    def entry(self) -> Entry | None:
        """By a GET, since a signed URL allows no HEAD, and only a GET shows whether ranges are served."""
        try:
            return self.run(partial(self.get, self._entry_of, Range=f"bytes=0-{_HEAD_BYTES - 1}"))
        except FileNotFoundError:
            return None
        except OSError as error:
            if error.errno != errno.ERANGE:
                raise
        return self.run(self.get, self._entry_of)  # the file is empty, or the server refuses every range

    async def _entry_of(self, response: aiohttp.ClientResponse) -> Entry:
        async with response:
            head, headers = await _take(response, _HEAD_BYTES), response.headers
        if response.content_type == "text/html" and _INDEX_TITLE.search(head):
            return Entry(True, 0, "")
        size = headers.get("Content-Length" if response.status == 200 else "Content-Range", "").rpartition("/")[2]
        if size.isdecimal():
            version = headers.get("ETag") or headers.get("Last-Modified", "")
            return Entry(False, int(size), version, is_stream=response.status == 200)
        # Without a size, it takes an archive or chunked transfer to show that the whole file has come.
        if not compression.codec_of(self.name, head[: compression.SNIFF_BYTES]):
            if b"\0" in head:
                raise OSError(errno.ESPIPE, _NO_RANGES)
            if "chunked" not in headers.get("Transfer-Encoding", ""):
                raise OSError(
                    "the server gives no size, so a cut download would pass for whole; download the file first"
                )
        return Entry(False, _GUESSED_SIZE, headers.get("ETag", ""), is_stream=True)  # its time may be the request's

    def children(self) -> dict[str, Entry]:
        async def links(response: aiohttp.ClientResponse) -> tuple[str, str]:
            async with response:
                if not _INDEX_TITLE.search(page := await _take(response, 256 << 20), 0, _HEAD_BYTES):
                    raise OSError(errno.ENOTDIR, "the server gives no index of this folder; name each file")
                return str(response.url.with_query(None)).rstrip("/") + "/", page.decode(errors="replace")

        base, page = self.run(self.get, links)
        found = (unquote(urljoin(base, html.unescape(link))) for _, link in _LINK.findall(page) if "?" not in link)
        inside = {url.removeprefix(unquote(base)).rstrip("/") for url in found}
        names = sorted(name for name in inside if name and "/" not in name)
        return dict(zip(names, self.each(lambda name: (self / name).entry() or UNREADABLE, names), strict=True))

    def open(self, size: int) -> BinaryIO:
        return cast(BinaryIO, RangedReads(self._read, size, str(self)))

    def open_stream(self) -> BinaryIO:
        return cast(BinaryIO, _Download(self))

    def _read(self, start: int, stop: int) -> bytes:
        async def content(response: aiohttp.ClientResponse) -> bytes:
            async with response:
                if not response.headers.get("Content-Range", "bytes 0-").startswith(f"bytes {start}-"):
                    raise OSError(errno.ESPIPE, _NO_RANGES)
                return await _take(response, stop - start)

        return self.run(partial(self.get, content, Range=f"bytes={start}-{stop - 1}"))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise OSError(errno.EROFS, "a web server can be read, but not written to", str(self))

    write = patch = make_folder = rename = remove = _refuse


async def _take(response: aiohttp.ClientResponse, length: int) -> bytes:
    """Fewer bytes only at the end."""
    try:
        return await response.content.readexactly(length)
    except asyncio.IncompleteReadError as end:
        return end.partial


async def _keep_open(response: aiohttp.ClientResponse) -> aiohttp.ClientResponse:
    return response


class _Download(io.RawIOBase):
    """One response, read from its start. Going back to the start asks again."""

    def __init__(self, place: HttpPlace) -> None:
        self._place, self._response = place, cast(aiohttp.ClientResponse | None, None)

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (offset, whence) != (0, os.SEEK_SET):
            raise OSError(errno.ESPIPE, _NO_RANGES, str(self._place))
        self._hang_up()
        return 0

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer).cast("B")
        self._response = self._response or self._place.run(self._place.get, _keep_open)
        content = self._place.run(_take, self._response, len(room))
        room[: len(content)] = content
        return len(content)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _hang_up(self) -> None:
        if self._response:
            self._place.fs.loop.call_soon_threadsafe(self._response.close)
            self._response = None


def locate_http(url: str, options: Mapping[str, Any], secrets: tuple[str, ...]) -> HttpPlace:
    path, mark, query = quote(url.partition("#")[0], safe="%/:?@!$&'()*+,;=[]").partition("?")
    return HttpPlace(path.rstrip("/"), "/" * path.endswith("/") + mark + query, HTTPFileSystem(**options), secrets)
