"""Lets long-running work report its progress through a callback."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import TypeVar

Progress = Callable[[str, float, float], None]  # step, done, total
Item = TypeVar("Item")


def ticker(progress: Progress, step: str, total: int) -> Callable[[], None]:
    """Return a function that reports one more item as done each time it is called."""
    done = count(1)
    return lambda: progress(step, next(done), total)


def tracked(progress: Progress, step: str, items: Sequence[Item]) -> Iterator[Item]:
    """Yield the items, and report each as done when the next is asked for."""
    for done, item in enumerate(items, 1):
        yield item
        progress(step, done, len(items))
