"""Running a solver that never looks for Ctrl-C."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

_Answer = TypeVar("_Answer")


def interruptibly(work: Callable[[], _Answer]) -> _Answer:
    """Do the work in a thread, and wait here. After Ctrl-C the thread runs on to its own limit."""
    outcome: Future[_Answer] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not outcome.done():
        wait([outcome], timeout=0.25)
    return outcome.result()
