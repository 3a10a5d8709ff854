"""Shares out work among this computer's cores, or among those of a Dask cluster."""

import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import urlsplit

import cv2

from smearscope.errors import InputError, SmearscopeError

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")
_MOST_THREADS = 8  # each holds about 150 MB
_CONNECT_S, _JOB_TIMEOUT_S = 20, 600


@dataclass(frozen=True)
class Workers:
    """A pool that runs `count` jobs at once."""

    executor: Executor
    count: int

    def map(self, job: Callable[[Task], Outcome], tasks: Iterable[Task]) -> Iterator[Outcome]:
        """Yield the job's outcome for each task, in order.

        Only a few tasks are started ahead, so that outcomes do not pile up in memory.
        """
        waiting: deque[Future[Outcome]] = deque()
        try:
            for task in tasks:
                waiting.append(self.executor.submit(job, task))
                if len(waiting) > 3 * self.count:
                    yield waiting.popleft().result(_JOB_TIMEOUT_S)
            while waiting:
                yield waiting.popleft().result(_JOB_TIMEOUT_S)
        except TimeoutError as error:
            raise SmearscopeError(f"No worker has answered for {_JOB_TIMEOUT_S} s.") from error
        finally:
            for each in waiting:
                each.cancel()


class MemoryBudget:
    """Lets threads work at once only while the sizes of their jobs fit a total."""

    def __init__(self, total: int) -> None:
        self._total = self._left = total
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        """Wait until `size` is free. A job larger than the total runs alone."""
        size = min(size, self._total)
        with self._changed:
            self._changed.wait_for(lambda: self._left >= size)
            self._left -= size
        try:
            yield
        finally:
            with self._changed:
                self._left += size
                self._changed.notify_all()


@contextmanager
def open_workers(scheduler: str | None = None) -> Iterator[Workers]:
    """Open a pool of local threads or, given its scheduler's address, of a Dask cluster."""
    if scheduler is None:
        count = min(cv2.getNumberOfCPUs(), _MOST_THREADS)
        with ThreadPoolExecutor(count) as executor:
            yield Workers(executor, count)
        return
    try:
        from distributed import Client, KilledWorker
    except ModuleNotFoundError as error:
        raise SmearscopeError("--scheduler needs Smearscope's `cluster` extra.") from error
    try:
        parts = urlsplit(scheduler if "://" in scheduler else f"tcp://{scheduler}")
        if parts.scheme not in ("tcp", "tls") or not (parts.hostname and parts.port):
            raise ValueError
        # Dask would try for a minute, and then fail again while it closed.
        socket.create_connection((parts.hostname, parts.port), _CONNECT_S).close()
        client = Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler {scheduler}: write it as tcp://HOST:PORT") from error
    except OSError as error:
        raise SmearscopeError(f"No Dask scheduler answers at {scheduler}.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_S)
            count = sum(client.nthreads().values())
            yield Workers(client.get_executor(pure=False), max(count, 4))  # more may yet join
        except (KilledWorker, CancelledError, TimeoutError) as error:
            raise SmearscopeError(f"The cluster at {scheduler} failed: {error!r}") from error
