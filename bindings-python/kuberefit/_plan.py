"""Snapshots, and the plans that are made from them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any, TypeAlias, TypedDict, TypeVar, cast, final

from kuberefit import _native
from kuberefit._convert import ClientModel, FilePath, require_type, to_bytes, to_json
from kuberefit.types import (
    Accepted,
    Finding,
    Intent,
    Move,
    NotRewritten,
    Phase,
    Place,
    PlanSummary,
    RbacRule,
    Rewritten,
    StepDetails,
)

RelativePath = TypeVar("RelativePath", bound="str | PurePath")
Manifest: TypeAlias = Mapping[str, object] | ClientModel


class RewrittenFile(TypedDict):
    """A file that a rewrite changes, or in which it leaves something for you to change."""

    path: str
    before: str
    after: str
    left: list[NotRewritten]


@final
class Snapshot:
    """A cluster's objects and its nodes' files at one moment. `Snapshot()` is empty.

    >>> snapshot = Snapshot.from_files({"logs/controller": "started"})
    >>> snapshot.insert({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "w1"}})
    >>> sorted(snapshot.to_files()), snapshot.captured_at, snapshot.gaps
    (['cluster/nodes.json', 'logs/controller'], None, [])
    """

    def __init__(self) -> None:
        self._native = _native.Snapshot([])

    @staticmethod
    def _from_native(native: _native.Snapshot) -> Snapshot:
        snapshot = Snapshot()
        snapshot._native = native
        return snapshot

    @staticmethod
    def from_files(files: Mapping[RelativePath, str | bytes]) -> Snapshot:
        """Build a snapshot from the relative paths and contents of a snapshot folder's files."""
        entries = [(str(path), to_bytes(content)) for path, content in files.items()]
        return Snapshot._from_native(_native.Snapshot(entries))

    @staticmethod
    def load(folder: FilePath) -> Snapshot:
        """Read a snapshot folder."""
        return Snapshot._from_native(_native.Snapshot.load(folder))

    def save(self, folder: FilePath) -> None:
        """Write the snapshot into a new or empty folder, which only its owner can open."""
        self._native.save(folder)

    def to_files(self) -> dict[str, bytes]:
        """Return the relative paths and contents of the snapshot's files, as `from_files` takes them."""
        return dict(self._native.files())

    def insert(self, manifest: Manifest | Iterable[Manifest | None], /) -> None:
        """Add an object or several. Each replaces any object of the same kind and name.

        The planner then assumes that the snapshot has every object of that kind. With the official client, write
        `snapshot.insert(api.list_node())`. With PyYAML, write `snapshot.insert(yaml.safe_load_all(text))`.
        """
        if isinstance(manifest, list | tuple | Iterator):
            # A YAML document that has only comments is read as None.
            manifest = [item for item in manifest if item is not None]
        self._native.insert(to_json(manifest))

    def _query(self, name: str, **arguments: object) -> Any:
        return json.loads(self._native.query(to_json({name: arguments})))

    def locate(self, place: Place) -> Place:
        """Return a finding's place with the file and line at which this snapshot has its object."""
        return cast("Place", self._query("locate", place=place))

    @property
    def captured_at(self) -> str | None:
        """The time of the capture in RFC 3339 format, if the snapshot was captured."""
        return cast("str | None", json.loads(self._native.property("capturedAt")))

    @property
    def gaps(self) -> list[str]:
        """One line for each thing that a capture could not read, with the reason."""
        return list(json.loads(self._native.property("gaps")))

    def __reduce__(self) -> tuple[object, tuple[dict[str, bytes]]]:
        return Snapshot.from_files, (self.to_files(),)

    def __repr__(self) -> str:
        return f"<kuberefit.{json.loads(self._native.property('outline'))}>"


@final
class Plan:
    """The steps that carry out an intent, and the findings to review first. `str(plan)` is the text to review.

    Get one from `kuberefit.plan` or `Plan.from_json`. A plan is immutable.
    """

    def __init__(self, native: _native.Plan, /) -> None:
        if not isinstance(native, _native.Plan):
            raise TypeError("get a Plan from kuberefit.plan or Plan.from_json")
        self._native = native

    @staticmethod
    def from_json(stored: str | bytes, /) -> Plan:
        """Read a plan that was stored as JSON."""
        return Plan(_native.Plan(to_bytes(stored)))

    def _property(self, name: str) -> Any:
        return json.loads(self._native.property(name))

    @property
    def intent(self) -> Intent:
        """The intent that was planned, in normal form: `pods`, for example, is always a list."""
        return cast("Intent", self._property("intent"))

    @property
    def findings(self) -> list[Finding]:
        """The findings, with blockers first, then risks, then notes."""
        return list(self._property("findings"))

    @property
    def open_risks(self) -> list[Finding]:
        """The risks that the intent does not accept."""
        return list(self._property("openRisks"))

    @property
    def phases(self) -> list[Phase]:
        """The phases, in order. A blocked plan has none."""
        return list(self._property("phases"))

    @property
    def is_empty(self) -> bool:
        """Whether the cluster already matches the intent. This is false for a blocked plan."""
        return bool(self._property("isEmpty"))

    @property
    def is_blocked(self) -> bool:
        """Whether a finding says that the change cannot work."""
        return bool(self._property("isBlocked"))

    @property
    def can_apply(self) -> bool:
        """Whether the plan is not blocked, has no open risk, and was made from a real snapshot of a known cluster."""
        return bool(self._property("canApply"))

    @property
    def summary(self) -> PlanSummary:
        """The title, the verdict, and the lists at the top of the review."""
        return cast("PlanSummary", self._property("summary"))

    @property
    def cluster(self) -> str | None:
        """The UID of the namespace `kube-system`, which identifies the plan's cluster."""
        return cast("str | None", self._property("cluster"))

    @property
    def steps(self) -> list[StepDetails]:
        """Each step's title, node and action, in order."""
        return list(self._property("steps"))

    @property
    def rollback(self) -> list[StepDetails]:
        """Every step that the rollback can have, in order."""
        return list(self._property("rollback"))

    @property
    def moves(self) -> list[Move]:
        """The old and new ranges. The list is empty unless the intent is a `ChangeCidr`."""
        return list(self._property("moves"))

    @property
    def estimated_seconds(self) -> int:
        """How long the steps usually take on a small, healthy cluster."""
        return int(self._property("estimatedSeconds"))

    def rbac_rules(self, snapshot: Snapshot) -> list[RbacRule]:
        """Return the rules of a ClusterRole that can apply the plan. `snapshot` is the one that it was made from."""
        require_type(snapshot, Snapshot)
        return list(json.loads(self._native.rbac_rules(snapshot._native)))

    def rewrite(self, text: str, *, beside: bool = False) -> Rewritten:
        """Replace the plan's old ranges in a manifest. With `beside`, add each new range beside the old one instead."""
        return cast("Rewritten", json.loads(self._native.rewrite(text, beside)))

    def rewrite_folder(self, folder: FilePath, *, beside: bool = False) -> list[RewrittenFile]:
        """Work out the rewrite of every file in a folder, and change none of them."""
        return list(json.loads(self._native.rewrite_folder(folder, beside)))

    def simulate(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot as it would be after the plan."""
        require_type(snapshot, Snapshot)
        return Snapshot._from_native(self._native.simulate(snapshot._native))

    def to_json(self) -> str:
        """Return the plan as JSON, for storing."""
        return str(self._property("json"))

    def to_markdown(self) -> str:
        """Return the text to review as Markdown, for a change ticket."""
        return str(self._property("markdown"))

    def to_short_markdown(self) -> str:
        """Return the summary and the findings as Markdown that fits a comment on a pull request."""
        return str(self._property("shortMarkdown"))

    def to_short_text(self) -> str:
        """Return the summary, the blockers and the risks as plain text."""
        return str(self._property("shortText"))

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def __str__(self) -> str:
        return str(self._property("text"))

    def __repr__(self) -> str:
        return f"<kuberefit.Plan: {self._property('outline')}>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Plan):
            return NotImplemented
        return self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return Plan.from_json, (self.to_json(),)


def plan(snapshot: Snapshot, intent: Intent) -> Plan:
    """Plan the steps that are still needed to carry out the intent.

    A change that cannot work does not raise an error. Its plan is blocked, and the findings say why.

    >>> snapshot = Snapshot()
    >>> snapshot.insert({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "w1"}})
    >>> made = plan(snapshot, {"kind": "EditTaints", "nodes": "w1", "taints": "gpu:NoSchedule"})
    >>> made.is_blocked, len(made.phases), [risk["code"] for risk in made.open_risks]
    (False, 1, ['not-checked'])
    >>> Plan.from_json(made.to_json()) == made and "gpu" in made.to_markdown()
    True
    >>> plan(made.simulate(snapshot), made.intent).is_empty
    True
    """
    require_type(snapshot, Snapshot)
    return Plan(snapshot._native.plan(to_json(intent)))


def accepting(intent: Intent, *risks: Accepted) -> Intent:
    """Return a copy of an intent that also accepts these risks.

    >>> accepting({"kind": "JoinNode", "name": "w3", "accept": "host-reset"}, "no-pod-cidr")["accept"]
    ['host-reset', 'no-pod-cidr']
    """
    present = intent.get("accept", [])
    as_list = [present] if isinstance(present, str | Mapping) else present
    return cast("Intent", {**intent, "accept": [*as_list, *risks]})


def parse_intent(content: str | bytes, /) -> Intent:
    """Read the content of an intent file, in YAML or JSON.

    >>> parse_intent("kind: ChangeCidr\\npods: 10.2.0.0/16")["pods"]
    ['10.2.0.0/16']
    """
    return cast("Intent", json.loads(_native.parse_intent(to_bytes(content))))
