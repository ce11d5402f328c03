"""Ordered iteration on worker threads."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_HAS_AFFINITY = hasattr(os, "sched_getaffinity")
CORE_COUNT = len(os.sched_getaffinity(0)) if _HAS_AFFINITY else os.cpu_count() or 1
"""The cores available to this process, which a job scheduler may restrict."""

IMAGE_WORKER_COUNT = min(CORE_COUNT, 8)
"""Bounded, because detection in one large image takes hundreds of megabytes."""


def map_buffered[A, B](
    function: Callable[[A], B], items: Iterable[A], worker_count: int
) -> Iterator[B]:
    """Map `function` over `items` on threads, with at most `2 * worker_count` results queued."""
    with ThreadPoolExecutor(worker_count) as pool:
        futures: deque[Future[B]] = deque()
        for item in items:
            futures.append(pool.submit(function, item))
            if len(futures) > 2 * worker_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()


def prefetch_items[A](items: Iterator[A]) -> Generator[A]:
    """Produce each item on a thread while the caller consumes the previous. None ends it."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(next, items, None)
        while (item := future.result()) is not None:
            future = pool.submit(next, items, None)
            yield item
