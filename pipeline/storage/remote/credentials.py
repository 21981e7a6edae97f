"""Turning a store's failures into messages that give the cause and no credentials."""

import errno
import http
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

_USER_INFO = re.compile(r"(?<=://)([^/@\s]*(?::[^@\s]*)?)@")
_QUERY = re.compile(r"\?(\S*=\S*)")
_SECRET_NAME = re.compile("key|secret|token|pass|credential|connection|auth|sas|header|cookie", re.IGNORECASE)
_ERRNOS: dict[type, int] = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}
_ERRNOS_BY_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT, 416: errno.ERANGE}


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


def http_error(status: int) -> OSError:
    phrase = next((known.phrase for known in http.HTTPStatus if known == status), "")
    return OSError(_ERRNOS_BY_STATUS.get(status, errno.EIO), f"the server answered {status} {phrase}".rstrip())


def _status_of(error: Any) -> int | None:
    """The HTTP status behind an error of botocore, Azure's library or gcsfs."""
    if isinstance(response := getattr(error, "response", None), dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return status if isinstance(status, int) and 400 <= status < 600 else None


@contextmanager
def hidden(place: str, secrets: tuple[str, ...]) -> Iterator[None]:
    """Turn whatever a storage driver raises into an OSError that names the place and no secret."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        message = str(getattr(error, "strerror", None) or error) or type(error).__name__
        for secret in secrets:
            message = message.replace(secret, "***")
        code = _ERRNOS.get(type(error), errno.EIO)
        if status := _status_of(error) or _status_of(error.__cause__):
            answer = http_error(status)
            code, message = answer.errno or code, f"{answer.strerror}: {message}"
        elif isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
            code = error.errno
        failure = OSError(code, hide_in_url(message), place)
    else:
        return
    raise failure from None
