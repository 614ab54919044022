"""What the scenes of one batch share: a budget of blocks, and the signal to stop."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Stopped(BaseException):
    """Ends the threads of an interrupted batch. Like KeyboardInterrupt, it is not a failure."""


class Pace:
    """Lets a scene start once those before it have too few blocks left to keep the cores busy.

    So its first reads overlap their last windows and their writing, in about one scene's memory.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._unfinished = 0
        self._is_stopped = False

    @contextmanager
    def turn(self, blocks: int, ahead: int) -> Iterator[Callable[[], None]]:
        """Waits for the turn, and yields a function to call as each block is finished."""
        with self._changed:
            self._changed.wait_for(lambda: self._unfinished < ahead or self._is_stopped)
            self.check()
            self._unfinished += blocks

        def finish(count: int = 1) -> None:
            nonlocal blocks
            with self._changed:
                blocks -= count
                self._unfinished -= count
                self._changed.notify_all()

        try:
            yield finish
        finally:
            finish(blocks)

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()

    def check(self) -> None:
        if self._is_stopped:
            raise Stopped


# Set in each thread of a batch.
BATCH_PACE: ContextVar[Pace] = ContextVar("pace")
