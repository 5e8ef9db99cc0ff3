"""Predicts which subnets an AWS load balancer gets, and explains subnet failures.

Objects are dictionaries with the field names of the Kubernetes API.
"""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from kuberefit._convert import transform
from kuberefit.types import AwsController, AwsFailure, AwsSelection

__all__ = ["controller", "read_event", "read_log", "select"]


def controller(service: Mapping[str, Any], /) -> AwsController:
    """Tell which controller creates the load balancer of a Service or an Ingress.

    >>> controller({"kind": "Service", "spec": {"type": "LoadBalancer"}})
    'cloud-provider-aws'
    """
    return cast(AwsController, transform("aws.controller", service))


def select(
    service: Mapping[str, Any],
    outputs: Sequence[str],
    /,
    *,
    cluster_name: str | None = None,
    controller_version: str | None = None,
    vpc: str | None = None,
    current_subnets: Sequence[str] | None = None,
) -> AwsSelection:
    """Return the subnets that the controller chooses, and why. `outputs` are JSON outputs of the AWS CLI."""
    settings = {
        "clusterName": cluster_name,
        "controllerVersion": controller_version,
        "vpc": vpc,
        "currentSubnets": current_subnets,
    }
    return cast(AwsSelection, transform("aws.select", service, outputs, settings))


def read_log(text: str) -> list[AwsFailure]:
    """Return the distinct subnet failures in a controller's log. The log's lines may be wrapped.

    >>> read_log("Not enough IP space available in subnet-0a.")[0]["subnet"]
    'subnet-0a'
    """
    return cast(list[AwsFailure], transform("aws.readLog", text))


def read_event(event: Mapping[str, Any]) -> AwsFailure | None:
    """Return the subnet failure that an Event reports, if any.

    >>> read_event({"kind": "Event", "message": "Not enough IP space available in subnet-0a."})["kind"]
    'not-enough-ips'
    """
    return cast(AwsFailure | None, transform("aws.readEvent", event))
