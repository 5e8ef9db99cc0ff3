"""A live cluster."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias, cast, final

from kuberefit import _native
from kuberefit._convert import FilePath, require_type, to_json
from kuberefit._plan import Plan, Snapshot
from kuberefit.types import Event, Intent, Status, Targets

Listener: TypeAlias = Callable[[Event], object]


@final
class Cluster:
    """A cluster's API server and nodes, given the path of a targets file or a dictionary.

    Making one contacts neither, and each call connects anew.

    Other threads run during each call. Ctrl-C, or an exception in `on_event`, stops a run after its
    current step and is then raised. A second Ctrl-C stops it at once. Either way, it can be resumed.
    """

    def __init__(self, targets: FilePath | Targets) -> None:
        if isinstance(targets, Mapping):
            self._native = _native.Cluster(None, to_json(targets))
            # The nodes' entries are not shown, because their arguments may include a password.
            self._description = f"context {targets.get('context') or '(current)'}"
        else:
            self._native = _native.Cluster(targets, "{}")
            self._description = repr(str(targets)) if targets else "context (current)"

    def capture(self, intent: Intent, *, into: FilePath | None = None) -> Snapshot:
        """Read what planning this intent needs, and change nothing. `into` is a folder to write it to."""
        return Snapshot._from_native(self._native.capture(to_json(intent), into))

    def check(
        self,
        plan: Plan,
        *,
        on_event: Listener | None = None,
        skip: Iterable[str] = (),
        timeout_seconds: float | None = None,
    ) -> None:
        """Run the checks with which `apply` starts, and raise if one fails."""
        self._run("check", plan, "", on_event, skip, timeoutSeconds=timeout_seconds)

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
        """Check a plan and carry it out or, if its journal has begun, go on from where that ends.

        `until` is the number or title of the last phase to run, and `skip` the ids of steps to pass.
        `timeout_seconds` is how long any step may be held up, in place of its own limit.
        """
        return self._run("apply", plan, journal, on_event, skip, until=until, timeoutSeconds=timeout_seconds)

    def rollback(
        self,
        plan: Plan,
        journal: FilePath,
        *,
        on_event: Listener | None = None,
        skip: Iterable[str] = (),
        timeout_seconds: float | None = None,
    ) -> Status:
        """Undo the steps that the journal says have acted. It resumes as `apply` does."""
        return self._run("rollback", plan, journal, on_event, skip, timeoutSeconds=timeout_seconds)

    def _run(
        self,
        verb: str,
        plan: Plan,
        journal: FilePath,
        on_event: Listener | None,
        skip: Iterable[str],
        **options: object,
    ) -> Status:
        def callback(event_json: str) -> None:
            if on_event is None:
                return
            result = on_event(json.loads(event_json))
            if inspect.isawaitable(result):
                raise TypeError("on_event cannot be async; call kuberefit through asyncio.to_thread")

        # A string is iterable too, but means one step.
        step_ids = [skip] if isinstance(skip, str) else list(skip)
        request = to_json({"verb": verb, "skip": step_ids, **options})
        require_type(plan, Plan)
        return cast("Status", json.loads(self._native.run(plan._native, journal, request, callback)))

    def __repr__(self) -> str:
        return f"<kuberefit.Cluster: {self._description}>"


def status(plan: Plan, journal: FilePath) -> Status:
    """Say where a plan's journal stands. It reads only that file, and may be called during a run.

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
