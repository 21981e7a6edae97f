"""Where the library reports what it is doing. The command replaces `listener` to draw it."""

import sys


class Listener:
    """Shows notices on a terminal, and no progress."""

    wants_steps = False

    def notice(self, message: str) -> None:
        if sys.stderr and sys.stderr.isatty():
            print(f"vecpipe: {message}", file=sys.stderr)

    def begin(self, stage: str, steps: int) -> None:
        """A stage of `steps` tasks starts."""

    def step(self) -> None:
        """One task of the current stage has finished."""


listener = Listener()
