"""Questions about a cluster, and about kuberefit's codes, that need no plan."""

import json
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network
from typing import cast

from kuberefit._convert import Range, require_type, transform
from kuberefit._plan import Snapshot
from kuberefit.types import Explanation, Inspection, Intent, Need


def inspect(snapshot: Snapshot) -> Inspection:
    """Describe the cluster's platform, ranges and certificates, and any run in progress.

    >>> inspect(Snapshot())["nodes"]
    0
    """
    require_type(snapshot, Snapshot)
    return cast("Inspection", json.loads(snapshot._native.property("inspection")))


def free_range(snapshot: Snapshot, prefix: int, *, avoid: Range | Iterable[Range] = ()) -> str:
    """Return a private range with this prefix length that overlaps nothing in the snapshot or in `avoid`.

    >>> snapshot = Snapshot()
    >>> snapshot.insert({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "w1"}})
    >>> free_range(snapshot, 16, avoid="10.128.0.0/15")
    '10.130.0.0/16'
    """
    require_type(snapshot, Snapshot)
    avoided = [avoid] if isinstance(avoid, str | IPv4Network | IPv6Network) else list(avoid)
    return str(snapshot._query("freeRange", prefixLength=prefix, avoid=avoided))


def needs(snapshot: Snapshot, intent: Intent | None = None) -> list[Need]:
    """List what planning the intent wants and the snapshot lacks. Without an intent, list what `inspect` wants.

    Some inputs depend on others, so collect these and ask again.

    >>> needs(Snapshot(), {"kind": "JoinNode", "name": "w3"})[0]["type"]
    'objects'
    """
    require_type(snapshot, Snapshot)
    return list(snapshot._query("needs", intent=intent))


def explain(code: str) -> Explanation:
    """Explain the code of a finding or an error.

    >>> explain("range-overlap")["category"]
    'blocker'
    """
    return cast("Explanation", transform("explain", code))
