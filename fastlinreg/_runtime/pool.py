"""The one thread pool. Kernels are single-threaded and release the GIL; this runs several at once."""

import atexit
import contextlib
import contextvars
import functools
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from threadpoolctl import ThreadpoolController

from fastlinreg._kernels import kernels
from fastlinreg._runtime.progress import progress

_DETACHED = "fastlinreg-detached"


@functools.cache
def _blas_libraries() -> list[Any]:
    # Finding the libraries takes milliseconds; asking each for its limit, under a microsecond.
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _usable_cpus() -> set[int]:
    """Return this thread's CPU affinity, unless that is only OpenMP's doing.

    Under OMP_PROC_BIND, which some libraries set on import, OpenMP pins the thread that loads it to one
    core. The process's other threads still show what it may use.
    """
    if sys.platform != "linux":
        return set(range(os.cpu_count() or 1))
    cpus = os.sched_getaffinity(0)
    bound = os.environ.get("OMP_PROC_BIND", "false").lower() != "false"
    return _cpus_of_all_threads(frozenset(cpus), int(time.monotonic())) if bound else cpus


@functools.lru_cache(maxsize=8)
def _cpus_of_all_threads(own: frozenset[int], second: int) -> set[int]:
    """Looking costs as much as a small pass, so the answer stands for the rest of that second."""
    cpus = set(own)
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            cpus |= os.sched_getaffinity(int(thread))
    return cpus


def _move_to(cpus: set[int]) -> None:
    """A new thread inherits its creator's affinity, which may have been narrower."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, cpus)


class _Pool:
    """`ThreadPoolExecutor`'s futures would add a tenth to a pass of half a millisecond, such as a stream's chunk."""

    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[tuple[set[int], Callable[[], None] | None]] = queue.SimpleQueue()
        self.threads: list[threading.Thread] = []

    def serve(self) -> None:
        own = None
        while True:
            cpus, work = self.jobs.get()
            if work is None:
                return
            if cpus != own:
                _move_to(own := cpus)
            work()
            del work


_pool = functools.cache(_Pool)
os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool, but not its threads
os.register_at_fork(after_in_child=kernels.clear_board)

_alone = contextvars.ContextVar("alone", default=False)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Keep this thread's work off the pool, because another scheduler already fills the cores."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def thread_count() -> int:
    """Return the least of the CPU affinity, ``OMP_NUM_THREADS`` and the BLAS thread limits."""
    if _alone.get():
        return 1
    limits = [library.num_threads for library in _blas_libraries()]
    limits.append(len(_usable_cpus()))
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal():
        limits.append(int(outermost))
    return min(filter(None, limits), default=1)


class _OrderedReduction[T]:
    """Tasks go to whichever thread is free, but merge by number, so that timing cannot change the sum."""

    def __init__(self, tasks: int, run: Callable[[int], T], merge: Callable[[T, T], object]) -> None:
        self.run, self.merge = run, merge
        self.unclaimed = iter(range(tasks))
        self.waiting: dict[int, T] = {}
        self.merged = 0
        self.lock = threading.Lock()
        self.error: BaseException | None = None
        self.working, self.idle = 0, threading.Lock()  # the lock is held while any thread works

    def work(self) -> None:
        with self.lock:
            self.working += 1
            if self.working == 1:
                self.idle.acquire()
        try:
            for task in self.unclaimed:
                if self.error is None:
                    self.deliver(task, self.run(task))
        except BaseException as error:
            self.error = self.error or error
        with self.lock:
            self.working -= 1
            if not self.working:
                self.idle.release()

    def deliver(self, task: int, result: T) -> None:
        with self.lock:
            self.waiting[task] = result
            while 0 in self.waiting and self.merged + 1 in self.waiting:
                self.merged += 1
                self.merge(self.waiting[0], self.waiting.pop(self.merged))


def reduce_in_order[T](tasks: int, threads: int, run: Callable[[int], T], merge: Callable[[T, T], object]) -> T:
    """Return ``run(0)`` with ``run(1)``, ``run(2)``, ... merged into it, in that order.

    The calling thread works too, and finishes alone if the pool is busy, so calls cannot deadlock.
    An error or Ctrl-C stops the others after their current task.
    """
    if tasks == 1:
        return run(0)
    reduction = _OrderedReduction(tasks, run, merge)
    try:
        offer(reduction.work, min(threads, tasks) - 1)
        reduction.work()
        if not isinstance(reduction.error, KeyboardInterrupt):
            with reduction.idle:
                del reduction.run  # a helper that is still queued must not keep the rows alive
    except BaseException as error:
        reduction.error = error
    if reduction.error is not None:
        try:
            raise reduction.error
        finally:  # its traceback leads back to the reduction, and that cycle would keep the results alive
            reduction.error = BaseException()
    return reduction.waiting.pop(0)


def lender() -> kernels.Lender | None:
    """Return what lets a kernel use the pool, unless there is only one thread."""
    return kernels.Lender(offer, threads) if (threads := thread_count()) > 1 else None


def offer(work: Callable[[], None], helpers: int) -> None:
    """Have up to that many pool threads call `work` when they are free. The caller must be ready to do it alone."""
    pool, cpus = _pool(), _usable_cpus()
    if work is not kernels.linger:
        kernels.recall_helpers()
    with contextlib.suppress(RuntimeError):  # no thread may start while Python exits
        for helper in range(helpers):
            if helper == len(pool.threads):
                (thread := threading.Thread(target=pool.serve, name="fastlinreg", daemon=True)).start()
                pool.threads.append(thread)
            pool.jobs.put((cpus, work))


def map_in_order[T](
    run: Callable[[int], T], tasks: int, unit: str = "", *, verbose: object = False, in_parallel: bool = True
) -> list[T]:
    """Return ``[run(0), run(1), ...]``, computed on the pool."""
    if tasks == 1 and not verbose:
        return [run(0)]
    ticks = iter(progress(range(tasks), unit, shown=verbose))

    def extend(results: list[T], more: list[T]) -> None:
        results += more
        next(ticks)

    next(ticks)
    results = reduce_in_order(tasks, thread_count() if in_parallel else 1, lambda task: [run(task)], extend)
    next(ticks, None)
    return results


@atexit.register
def _wait_for_threads() -> None:
    """OpenBLAS hangs if it is unloaded while it works. After an uncaught Ctrl-C, Python ends without unloading it."""
    if hasattr(sys, "ps1") or not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        pool = _pool()
        for _ in pool.threads:
            pool.jobs.put((set(), None))
        for thread in threading.enumerate():
            if thread.name == _DETACHED or thread in pool.threads:
                thread.join()


def _fulfil[T](future: Future[T], work: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


def run_interruptibly[T](run: Callable[[], T], stop: Callable[[], object] | None = None) -> T:
    """Run compiled code that may take long, and that releases the GIL.

    Python sees Ctrl-C only in its main thread, so that thread just waits. Without a `stop` to call, the
    abandoned work runs on in the background, until it ends or the process does.
    """
    if threading.current_thread() is not threading.main_thread():
        return run()
    future, context, cpus = Future[T](), contextvars.copy_context(), _usable_cpus()

    def work() -> None:
        _move_to(cpus)
        _fulfil(future, lambda: context.run(run))

    try:
        threading.Thread(target=work, name=_DETACHED, daemon=True).start()
    except RuntimeError:  # Python is exiting
        return run()
    try:
        return future.result()
    except BaseException:
        if stop is not None:
            stop()
        raise


def read_ahead[T](items: Iterator[T], worthwhile: bool) -> Iterator[T]:
    """Yield the items, making each next one on the pool while the caller works on the last. None is not an item."""
    helpers, item = int(worthwhile and thread_count() > 1), next(items, None)
    while item is not None:
        future: Future[T | None] = Future()
        if helpers:
            offer(functools.partial(_fulfil, future, lambda: next(items, None)), 1)
        yield item
        item = next(items, None) if future.cancel() else future.result()
