"""Keeping credentials out of messages."""

import errno
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

_USER_INFO = re.compile(r"(?<=://)([^/@\s]*(?::[^@\s]*)?)@")
_QUERY = re.compile(r"\?(\S*=\S*)")
_SECRET_NAME = re.compile("key|secret|token|pass|credential|connection|auth|sas|header|cookie", re.IGNORECASE)


def hide_in_url(text: str) -> str:
    return _QUERY.sub("", _USER_INFO.sub("", text))


def find(url: str, options: Mapping[str, Any]) -> tuple[str, ...]:
    """The secret strings in a URL and its storage options, longest first."""
    found = {*_in_url(url), *_in_options(options, named_secret=False)}
    return tuple(sorted(filter(None, found | set(map(unquote, found))), key=len, reverse=True))


def _in_url(url: str) -> Iterator[str]:
    for user_info in _USER_INFO.findall(url):
        yield from (user_info, user_info.partition(":")[2])
    yield from _QUERY.findall(url)


def _in_options(value: Any, named_secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _in_options(inner, named_secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _in_options(inner, named_secret)
    elif isinstance(value, str):
        yield from [value] if named_secret else _in_url(value)


@contextmanager
def hidden(place: str, secrets: tuple[str, ...]) -> Iterator[None]:
    """Turn whatever a storage driver raises into an OSError that names the place and no secret."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        message = str(error) or type(error).__name__
        for secret in secrets:
            message = message.replace(secret, "***")
        codes: dict[type, int] = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}
        failure = OSError(codes.get(type(error), errno.EIO), hide_in_url(message), place)
    else:
        return
    raise failure from None
