"""Running a solver that never looks for Ctrl-C."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

_Answer = TypeVar("_Answer")
_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

#: Threads are kept for later work, since HiGHS can deadlock on Windows when one that ran it ends
#: (ERGO-Code/HiGHS, pull request 1886). A forked child has none of them.
_idle: list[_Inbox] = []
if os.name == "posix":
    os.register_at_fork(after_in_child=_idle.clear)


def interruptibly(work: Callable[[], _Answer]) -> _Answer:
    """Do the work in a thread, and wait here. After Ctrl-C the thread runs on to its own limit."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True, name="decopt solver").start()
    outcome: Future[_Answer] = Future()
    inbox.put((work, outcome))
    while not outcome.done():
        wait([outcome], timeout=0.25)
    return outcome.result()


def _serve(inbox: _Inbox) -> None:
    while True:
        _do(*inbox.get(), inbox)


def _do(work: Callable[[], Any], outcome: Future[Any], inbox: _Inbox) -> None:
    """Do one piece of work, and be idle again before the caller hears of it."""
    try:
        answer = work()
    except BaseException as error:
        _idle.append(inbox)
        outcome.set_exception(error)
    else:
        _idle.append(inbox)
        outcome.set_result(answer)
