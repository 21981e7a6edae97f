"""The exceptions and the warning that vecpipe raises."""

import inspect
import os
import warnings


def printable(text: str) -> str:
    """Escape what a terminal would act on, or not show."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class InputError(ValueError):
    """Input that cannot be read, at a known place."""

    path: str
    cause: str


class ParseError(InputError):
    """Bad LibSVM text. `line` is counted from 1 in the file at `path`."""

    def __init__(self, path: str, line: int, cause: str) -> None:
        super().__init__(path, line, cause)
        self.path, self.line, self.cause = path, line, cause

    def __str__(self) -> str:
        return printable(f"{self.path}, line {self.line}: {self.cause}")


class FormatError(InputError):
    """A bad binary file or dataset. `offset` is in bytes, or None where the fault lies at no one place."""

    def __init__(self, path: str, offset: int | None, cause: str) -> None:
        super().__init__(path, offset, cause)
        self.path, self.offset, self.cause = path, offset, cause

    def __str__(self) -> str:
        place = "" if self.offset is None else f", byte offset {self.offset}"
        return printable(f"{self.path}{place}: {self.cause}")


class OptionError(ValueError):
    """An option has a value that no input could make right."""


class UnknownKeyError(KeyError):
    """The data has no rows with this key."""

    def __str__(self) -> str:
        return str(self.args[0])


class MapKeysError(RuntimeError):
    """The function of `map_keys`, or a model of `predict`, failed on `key`. Its exception is the `__cause__`."""

    def __init__(self, key: str | None, failure: str) -> None:
        super().__init__(key, failure)
        self.key, self.failure = key, failure

    def __str__(self) -> str:
        return f"the function failed on key {self.key!r}: {self.failure}"


class ClusterError(RuntimeError):
    """The cluster's workers cannot do the job."""


class DataLeftOutWarning(UserWarning):
    """Lines, values, columns or keys were left out, as the call allowed."""


def warn_at_caller(message: str, category: type[Warning] = DataLeftOutWarning) -> None:
    """Warn at the line of the user's program that called vecpipe."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def how_to_install(extra: str) -> str:
    return f'install the extra vecpipe[{extra}], with pip install ".[{extra}]" in a clone of vecpipe'


def describe_left_out(skipped: int, dropped: int) -> str:
    notes = [f"skipped {skipped:,} bad line{'s' * (skipped != 1)}"] if skipped else []
    notes += [f"dropped {dropped:,} value{'s' * (dropped != 1)} past the given width"] if dropped else []
    return "; ".join(notes)
