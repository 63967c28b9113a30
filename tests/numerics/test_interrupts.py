"""Ctrl-C, sent to a child process in the middle of a solve that would take many seconds."""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import decopt
from decopt.numerics.backends import interruptibly

SCRIPT = """
import os, signal, sys, numpy, decopt
signal.signal(signal.SIGINT, signal.default_int_handler)
solver, size = sys.argv[1], int(sys.argv[2])
decopt.dec(decopt.FiniteClass([[0, 1], [1, 0]]), 1, reference=0, solver=solver)
models = decopt.FiniteClass(numpy.random.default_rng(0).random((size, size)))
try:
    print("solving", flush=True)
    while True:
        decopt.dec(models, 0.01, reference=0, solver=solver)
except KeyboardInterrupt:
    os._exit(42)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize(
    ("solver", "size"),
    [("auto", 1500), ("highs", 800), ("clarabel", 800), ("scs", 500), ("ecos", 500)],
)
def test_ctrl_c_raises_keyboard_interrupt(solver, size):
    line = [sys.executable, "-c", SCRIPT, solver, str(size)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as child:
        try:
            assert child.stdout.readline() == b"solving\n"
            time.sleep(0.7)
            child.send_signal(signal.SIGINT)
            # SCS takes the signal itself, and forgets one that comes while it is setting up.
            for _ in range(100 if solver == "scs" else 0):
                time.sleep(0.5)
                if child.poll() is not None:
                    break
                child.send_signal(signal.SIGINT)
            assert child.wait(120) == 42
        finally:
            child.kill()


def test_ctrl_c_before_the_first_step_of_ecos_is_not_taken_for_an_answer(monkeypatch):
    stopped = {"info": {"exitFlag": 10, "iter": 0}}
    monkeypatch.setattr(pytest.importorskip("ecos"), "solve", lambda *_, **__: stopped)
    with pytest.raises(KeyboardInterrupt):
        decopt.dec(decopt.FiniteClass([[0, 1], [1, 0]]), 1, reference=0, solver="ecos")


def test_a_thread_that_ran_a_solver_does_not_end():
    first = interruptibly(threading.current_thread)
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 / 0)
    assert interruptibly(threading.current_thread) is first is not threading.current_thread()
    assert interruptibly(lambda: interruptibly(threading.current_thread)) is not first
