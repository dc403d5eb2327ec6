"""Times a command, or a Python call, in a process of its own."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Timing(NamedTuple):
    seconds: float
    peak_bytes: int = 0  # of the process and its children together
    output: str = ""


def process(*words, environment=None, stdin=None):
    peak, is_done = 0, threading.Event()

    def watch(child):
        nonlocal peak
        family, looks = [child], 0
        while not is_done.wait(0.02 if looks < 50 else 0.1):
            with suppress(psutil.Error):
                if (looks := looks + 1) % 20 == 0:  # finding the children is slow
                    family = [child, *child.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))

    with tempfile.TemporaryFile("w+") as messages:
        start = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, words)),
            env=os.environ | (environment or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=messages,
        )
        threading.Thread(target=watch, args=[psutil.Process(child.pid)]).start()
        try:
            output = child.communicate(stdin)[0].decode()
        finally:
            is_done.set()
        seconds = time.perf_counter() - start
        if child.returncode:
            messages.seek(0)
            raise RuntimeError(f"{words} failed:\n{messages.read()}")
    return Timing(seconds, peak, output)


def command(package, *words, environment=None):
    """The whole process, with its start-up."""
    return process(sys.executable, "-m", package, *words, environment=environment)


def call(set_up, *arguments, environment=None):
    """`set_up(*arguments)` returns a function, and only that is timed.

    A function that returns a number has done that share of the job, and is charged for all of it.
    """
    task = pickle.dumps((set_up, arguments))
    took = process(sys.executable, "-m", __name__, environment=environment, stdin=task)
    return Timing(float(took.output.split()[-1]), took.peak_bytes)


if __name__ == "__main__":
    function, given = pickle.load(sys.stdin.buffer)
    work, began = function(*given), time.perf_counter()
    share = work()
    print((time.perf_counter() - began) / (share if isinstance(share, int | float) else 1))
