"""How long work tells of its progress."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import TypeVar

Progress = Callable[[str, float, float], None]  # step, done, total
Item = TypeVar("Item")


def ticker(progress: Progress, step: str, total: int) -> Callable[[], None]:
    done = count(1)
    return lambda: progress(step, next(done), total)


def tracked(progress: Progress, step: str, items: Sequence[Item]) -> Iterator[Item]:
    for done, item in enumerate(items, 1):
        yield item
        progress(step, done, len(items))
