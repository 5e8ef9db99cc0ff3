"""Captures a live cluster, and applies plans to it."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias, cast, final

from kuberefit import _native
from kuberefit._convert import FilePath, require_type, to_json
from kuberefit._plan import Plan, Snapshot
from kuberefit.types import Event, Intent, Status, Targets

Listener: TypeAlias = Callable[[Event], object]

# The native `run` always takes a journal's path, but a check does not use it.
_NO_JOURNAL = ""


def _as_list(names: Iterable[str]) -> list[str]:
    # A string is iterable too, but means one name.
    return [names] if isinstance(names, str) else list(names)


@final
class Cluster:
    """A cluster's API server and nodes. `targets` is the path of a targets file, or a dictionary.

    Creating a `Cluster` contacts nothing. Each call opens new connections.

    Other threads can run during each call. Ctrl-C, or an exception in `on_event`, stops a run after its
    current step and is then raised. A second Ctrl-C stops it at once. You can resume either way.
    """

    def __init__(self, targets: FilePath | Targets) -> None:
        if isinstance(targets, Mapping):
            self._native = _native.Cluster(path=None, targets=to_json(targets))
            # `repr` omits the targets' `nodes`, because an `exec` command may include a password.
            self._description = f"context {targets.get('context') or '(current)'}"
        else:
            self._native = _native.Cluster(path=targets, targets="{}")
            self._description = repr(str(targets)) if targets else "context (current)"

    def capture(self, intent: Intent, *, into: FilePath | None = None) -> Snapshot:
        """Read what is needed to plan this intent, and change nothing. `into` is a folder to save the snapshot in."""
        return Snapshot._from_native(self._native.capture(to_json(intent), into))

    def check(
        self,
        plan: Plan,
        *,
        on_event: Listener | None = None,
        skip: Iterable[str] = (),
        timeout_seconds: float | None = None,
    ) -> None:
        """Run the checks that `apply` runs before its first step, and raise an error if one fails."""
        self._run("check", plan, _NO_JOURNAL, on_event, skip, timeoutSeconds=timeout_seconds)

    def apply(
        self,
        plan: Plan,
        journal: FilePath,
        *,
        on_event: Listener | None = None,
        until: int | str | None = None,
        skip: Iterable[str] = (),
        timeout_seconds: float | None = None,
    ) -> Status:
        """Check a plan and apply it. If the journal records an earlier run, resume that run.

        `until` is the number or title of the last phase to run. `skip` lists the ids of steps to skip.
        `timeout_seconds` replaces the timeout of every step.
        """
        result = self._run("apply", plan, journal, on_event, skip, until=until, timeoutSeconds=timeout_seconds)
        return cast("Status", json.loads(result))

    def preview_rollback(
        self,
        plan: Plan,
        journal: FilePath,
        *,
        on_event: Listener | None = None,
        skip: Iterable[str] = (),
        accept: Iterable[str] = (),
    ) -> Plan:
        """Show what `rollback` would do to the cluster as it is now, and change nothing.

        The result has findings and steps as any plan does, but it cannot be applied.
        """
        return Plan.from_json(self._run("previewRollback", plan, journal, on_event, skip, accept=_as_list(accept)))

    def rollback(
        self,
        plan: Plan,
        journal: FilePath,
        *,
        on_event: Listener | None = None,
        skip: Iterable[str] = (),
        accept: Iterable[str] = (),
        timeout_seconds: float | None = None,
    ) -> Status:
        """Undo the changes that the journal records. It resumes as `apply` does.

        It is refused if its preview has a blocker, or a risk whose code is not in `accept`.
        """
        codes = _as_list(accept)
        result = self._run("rollback", plan, journal, on_event, skip, accept=codes, timeoutSeconds=timeout_seconds)
        return cast("Status", json.loads(result))

    def _run(
        self,
        verb: str,
        plan: Plan,
        journal: FilePath,
        on_event: Listener | None,
        skip: Iterable[str],
        **options: object,
    ) -> str:
        def callback(event_json: str) -> None:
            if on_event is None:
                return
            result = on_event(json.loads(event_json))
            if inspect.isawaitable(result):
                raise TypeError("on_event cannot be async; call kuberefit through asyncio.to_thread")

        request = to_json({"verb": verb, "skip": _as_list(skip), **options})
        require_type(plan, Plan)
        return self._native.run(plan._native, journal, request, callback)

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
