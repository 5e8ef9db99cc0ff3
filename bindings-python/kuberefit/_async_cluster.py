"""A cluster for asyncio programs. Each call runs in a thread, and cancelling its task stops it."""

import asyncio
import contextlib
import inspect
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar, final

from kuberefit._cluster import Cluster, Listener
from kuberefit._convert import FilePath
from kuberefit._plan import Plan, Snapshot
from kuberefit.types import Event, Intent, Status, Targets

Result = TypeVar("Result")


async def _run_in_thread(call: Callable[..., Result], *arguments: object, **options: object) -> Result:
    """Await a call of `Cluster`. If the task is cancelled, stop the call and wait until it has ended."""
    stop = threading.Event()
    # Unlike a task, this future is not cancelled when `asyncio.run` shuts down.
    running = asyncio.get_running_loop().run_in_executor(None, partial(call, *arguments, stop=stop, **options))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        stop.set()
        with contextlib.suppress(Exception):
            await asyncio.shield(running)
        raise


def _on_event_loop(listener: Listener | None) -> Listener | None:
    """Wrap a listener so that it runs on the current event loop, and is awaited if it is async."""
    if listener is None:
        return None
    loop = asyncio.get_running_loop()

    async def handle(event: Event) -> None:
        result: Any = listener(event)
        if inspect.isawaitable(result):
            await result

    return lambda event: asyncio.run_coroutine_threadsafe(handle(event), loop).result()


@final
class AsyncCluster:
    """Like `Cluster`, but its calls are awaited, and `on_event` may be async.

    Cancelling a run's task stops the run after its current step. The task ends only once the run has stopped.
    """

    def __init__(self, targets: FilePath | Targets) -> None:
        self._cluster = Cluster(targets)

    async def capture(self, intent: Intent, *, into: FilePath | None = None) -> Snapshot:
        """See `Cluster.capture`."""
        return await _run_in_thread(self._cluster.capture, intent, into=into)

    async def capture_for_inspection(self) -> Snapshot:
        """See `Cluster.capture_for_inspection`."""
        return await _run_in_thread(self._cluster.capture_for_inspection)

    async def check(
        self,
        plan: Plan,
        *,
        on_event: Listener | None = None,
        skip: Iterable[str] = (),
        timeout_seconds: float | None = None,
    ) -> None:
        """See `Cluster.check`."""
        await _run_in_thread(
            self._cluster.check, plan, on_event=_on_event_loop(on_event), skip=skip, timeout_seconds=timeout_seconds
        )

    async def apply(
        self,
        plan: Plan,
        journal: FilePath,
        *,
        on_event: Listener | None = None,
        skip: Iterable[str] = (),
        until: int | str | None = None,
        timeout_seconds: float | None = None,
    ) -> Status:
        """See `Cluster.apply`."""
        return await _run_in_thread(
            self._cluster.apply,
            plan,
            journal,
            on_event=_on_event_loop(on_event),
            until=until,
            skip=skip,
            timeout_seconds=timeout_seconds,
        )

    async def preview_rollback(
        self,
        plan: Plan,
        journal: FilePath,
        *,
        on_event: Listener | None = None,
        skip: Iterable[str] = (),
        accept: Iterable[str] = (),
    ) -> Plan:
        """See `Cluster.preview_rollback`."""
        return await _run_in_thread(
            self._cluster.preview_rollback, plan, journal, on_event=_on_event_loop(on_event), skip=skip, accept=accept
        )

    async def rollback(
        self,
        plan: Plan,
        journal: FilePath,
        *,
        on_event: Listener | None = None,
        skip: Iterable[str] = (),
        accept: Iterable[str] = (),
        timeout_seconds: float | None = None,
    ) -> Status:
        """See `Cluster.rollback`."""
        return await _run_in_thread(
            self._cluster.rollback,
            plan,
            journal,
            on_event=_on_event_loop(on_event),
            skip=skip,
            accept=accept,
            timeout_seconds=timeout_seconds,
        )
