"""Functions on taints and tolerations. Both are dictionaries with the field names of the Kubernetes API.

The functions also take the `V1Taint` and `V1Toleration` of the official client.
"""

from collections.abc import Sequence
from typing import cast

from kuberefit._convert import ClientModel, as_list, transform
from kuberefit.types import Taint, Toleration

__all__ = ["edit", "edit_tolerations", "parse", "parse_toleration", "tolerates", "validate", "validate_tolerations"]


def parse(text: str) -> Taint:
    """Parse `key=value:Effect` or `key:Effect`.

    >>> parse("gpu=on:NoSchedule")
    {'key': 'gpu', 'value': 'on', 'effect': 'NoSchedule'}
    """
    return cast(Taint, transform("taint.parse", text))


def parse_toleration(text: str) -> Toleration:
    """Parse `key=value:Effect`. Without `=value` it matches any value, and without `:Effect` any effect.

    >>> parse_toleration("gpu")
    {'key': 'gpu', 'operator': 'Exists'}
    """
    return cast(Toleration, transform("taint.parseToleration", text))


def validate(taints: Sequence[Taint | ClientModel]) -> None:
    """Raise `InputError` if the API server would refuse a node with these taints.

    >>> validate([{"key": "gpu", "effect": "NoSchedule"}])
    """
    transform("taint.validate", taints)


def validate_tolerations(tolerations: Sequence[Toleration | ClientModel]) -> None:
    """Raise `InputError` if the API server would refuse a pod with these tolerations.

    >>> validate_tolerations([{"operator": "Exists"}])
    """
    transform("taint.validateTolerations", tolerations)


def tolerates(tolerations: Sequence[Toleration | ClientModel], taint: Taint | ClientModel) -> bool:
    """Tell whether one of a pod's tolerations matches a taint.

    >>> tolerates([{"key": "gpu", "value": "on"}], {"key": "gpu", "effect": "NoSchedule"})
    False
    """
    return bool(transform("taint.tolerates", tolerations, taint))


def edit(taints: Sequence[Taint | ClientModel], edits: Sequence[str]) -> list[Taint]:
    """Return a node's taints after `kubectl taint --overwrite` with these arguments.

    >>> edit([{"key": "old", "effect": "NoSchedule"}], ["old-", "gpu:NoExecute"])
    [{'key': 'gpu', 'effect': 'NoExecute'}]
    """
    return cast(list[Taint], transform("taint.edit", taints, edits))


def edit_tolerations(
    tolerations: Sequence[Toleration | ClientModel], *, add: Sequence[str] = (), remove: Sequence[str] = ()
) -> list[Toleration]:
    """Return a pod's tolerations with some added and some removed.

    A toleration is not added if an existing one already covers it.

    >>> edit_tolerations([], add=["gpu"])
    [{'key': 'gpu', 'operator': 'Exists'}]
    """
    return cast(
        list[Toleration],
        transform("taint.editTolerations", tolerations, {"add": as_list(add), "remove": as_list(remove)}),
    )
