"""Plans Kubernetes changes for review, and applies them with resume and rollback.

    cluster = kuberefit.Cluster("targets.yaml")
    intent: kuberefit.Intent = {"kind": "ChangeCidr", "pods": "10.2.0.0/16"}
    plan = kuberefit.plan(cluster.capture(intent), intent)
    print(plan)
    cluster.apply(plan, "move.journal", on_event=lambda event: print(event["text"]))

Intents, findings and events are plain dictionaries, whose types are in `kuberefit.types`.
"""

from kuberefit import aws, cidr, join, taint, types
from kuberefit._async_cluster import AsyncCluster
from kuberefit._cluster import Cluster, Listener, status
from kuberefit._errors import ClusterError, Error, InputError, InternalError
from kuberefit._inspect import explain, free_range, inspect, needs
from kuberefit._patch import patch
from kuberefit._plan import Plan, RewrittenFile, Snapshot, accepting, parse_intent, plan
from kuberefit.types import Event, Intent

__all__ = [
    "AsyncCluster",
    "Cluster",
    "ClusterError",
    "Error",
    "Event",
    "InputError",
    "Intent",
    "InternalError",
    "Listener",
    "Plan",
    "RewrittenFile",
    "Snapshot",
    "accepting",
    "aws",
    "cidr",
    "explain",
    "free_range",
    "inspect",
    "join",
    "needs",
    "parse_intent",
    "patch",
    "plan",
    "status",
    "taint",
    "types",
]
