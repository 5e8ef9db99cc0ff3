"""Captures a live cluster, and applies plans to it."""

import inspect
import json
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias, cast, final

from kuberefit import _native
from kuberefit._convert import FilePath, as_list, require_type, to_json
from kuberefit._plan import Plan, Snapshot
from kuberefit.types import Event, Intent, Status, Targets

Listener: TypeAlias = Callable[[Event], object]

# The native `run` always takes a journal's path, but a check does not use it.
_NO_JOURNAL = ""


@final
class Cluster:
    """A cluster's API server and nodes. `targets` is the path of a targets file, or a dictionary.

    Creating a `Cluster` contacts nothing. Each call opens new connections.

    Other threads can run during each call. Ctrl-C, or an exception in `on_event`, stops a run after its
    current step and is then raised. A second Ctrl-C stops it at once. You can resume either way.

    To stop a call from another thread, pass a `threading.Event` as `stop`, and set it. The call then raises
    `ClusterError` with the code `stopped`.
    """

    def __init__(self, targets: FilePath | Targets) -> None:
        if isinstance(targets, Mapping):
            self._native = _native.Cluster(path=None, targets=to_json(targets))
            # `repr` omits the targets' `nodes`, because an `exec` command may include a password.
            self._description = f"context {targets.get('context') or '(current)'}"
        else:
            self._native = _native.Cluster(path=targets, targets="{}")
            self._description = repr(str(targets)) if targets else "context (current)"

    def capture(self, intent: Intent, *, into: FilePath | None = None, stop: threading.Event | None = None) -> Snapshot:
        """Read what is needed to plan this intent, and change nothing. `into` is a folder to save the snapshot in."""
        return Snapshot._from_native(self._native.capture(to_json(intent), into, stop))

    def capture_for_inspection(self, *, stop: threading.Event | None = None) -> Snapshot:
        """Read what `inspect` and `free_range` need, and change nothing."""
        return Snapshot._from_native(self._native.capture_for_inspection(stop))

    def name(self) -> str:
        """Return the kubeconfig's context and the API server's host, such as `prod at 192.0.2.10`."""
        return self._native.name()

    def check(
        self,
        plan: Plan,
        *,
        on_event: Listener | None = None,
        skip: Iterable[str] = (),
        timeout_seconds: float | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        """Run the checks that `apply` runs before its first step, and raise an error if one fails."""
        self._run("check", plan, _NO_JOURNAL, on_event, skip, stop, timeoutSeconds=timeout_seconds)

    def apply(
        self,
        plan: Plan,
        journal: FilePath,
        *,
        on_event: Listener | None = None,
        until: int | str | None = None,
        skip: Iterable[str] = (),
        timeout_seconds: float | None = None,
        stop: threading.Event | None = None,
    ) -> Status:
        """Check a plan and apply it. If the journal records an earlier run, resume that run.

        `until` is the number or title of the last phase to run. `skip` lists the ids of steps to skip.
        `timeout_seconds` replaces the timeout of every step.
        """
        result = self._run("apply", plan, journal, on_event, skip, stop, until=until, timeoutSeconds=timeout_seconds)
        return cast("Status", json.loads(result))

    def preview_rollback(
        self,
        plan: Plan,
        journal: FilePath,
        *,
        on_event: Listener | None = None,
        skip: Iterable[str] = (),
        accept: Iterable[str] = (),
        stop: threading.Event | None = None,
    ) -> Plan:
        """Show what `rollback` would do to the cluster as it is now, and change nothing.

        The result has findings and steps as any plan does, but it cannot be applied.
        """
        return Plan.from_json(self._run("previewRollback", plan, journal, on_event, skip, stop, accept=as_list(accept)))

    def rollback(
        self,
        plan: Plan,
        journal: FilePath,
        *,
        on_event: Listener | None = None,
        skip: Iterable[str] = (),
        accept: Iterable[str] = (),
        timeout_seconds: float | None = None,
        stop: threading.Event | None = None,
    ) -> Status:
        """Undo the changes that the journal records. It resumes as `apply` does.

        It is refused if its preview has a blocker, or a risk whose code is not in `accept`.
        """
        codes = as_list(accept)
        result = self._run(
            "rollback", plan, journal, on_event, skip, stop, accept=codes, timeoutSeconds=timeout_seconds
        )
        return cast("Status", json.loads(result))

    def _run(
        self,
        verb: str,
        plan: Plan,
        journal: FilePath,
        on_event: Listener | None,
        skip: Iterable[str],
        stop: threading.Event | None,
        **options: object,
    ) -> str:
        def callback(event_json: str) -> None:
            if on_event is None:
                return
            result = on_event(json.loads(event_json))
            if inspect.isawaitable(result):
                raise TypeError("on_event cannot be async; use kuberefit.AsyncCluster")

        request = to_json({"verb": verb, "skip": as_list(skip), **options})
        require_type(plan, Plan)
        return self._native.run(plan._native, journal, request, callback, stop)

    def __repr__(self) -> str:
        return f"<kuberefit.Cluster: {self._description}>"


def status(plan: Plan, journal: FilePath) -> Status:
    """Report how far a plan has been applied. It reads only the journal, and may be called during a run.

    >>> import kuberefit
    >>> blocked = kuberefit.plan(kuberefit.Snapshot(), {"kind": "JoinNode", "name": "w3"})
    >>> try:
    ...     status(blocked, "never-begun.journal")
    ... except kuberefit.InputError as error:
    ...     print(error.code)
    io
    """
    require_type(plan, Plan)
    return cast("Status", json.loads(plan._native.status(journal)))
