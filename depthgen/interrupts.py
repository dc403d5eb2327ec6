"""Lets a loop choose where Ctrl-C stops it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], None]]:
    """Yields a function that raises the `KeyboardInterrupt` that would have been raised so far.

    Raised at any other point, it can leave a future's lock held, and the threads would never end.
    """
    caught: list[int] = []
    numbers = [
        number
        for number in (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        and signal.getsignal(number) is signal.default_int_handler
    ]

    def check() -> None:
        if caught:
            raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, lambda number, _: caught.append(number))
    try:
        yield check
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)
    check()
