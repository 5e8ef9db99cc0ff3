"""Taints and tolerations, by Kubernetes' rules. Both are dictionaries, as the API has them."""

from collections.abc import Sequence
from typing import cast

from kuberefit._convert import transform
from kuberefit.types import Taint, Toleration

__all__ = ["edit", "edit_tolerations", "parse", "parse_toleration", "tolerates", "validate", "validate_tolerations"]


def parse(text: str) -> Taint:
    """Read `key=value:Effect` or `key:Effect`."""
    return cast(Taint, transform("taint.parse", text))


def parse_toleration(text: str) -> Toleration:
    """Read `key=value:Effect`. Without `=value` it matches any value, and without `:Effect` any effect."""
    return cast(Toleration, transform("taint.parseToleration", text))


def validate(taints: Sequence[Taint]) -> None:
    """Raise `InputError` if the API server would refuse a node with these taints."""
    transform("taint.validate", taints)


def validate_tolerations(tolerations: Sequence[Toleration]) -> None:
    """Raise `InputError` if the API server would refuse a pod with these tolerations."""
    transform("taint.validateTolerations", tolerations)


def tolerates(tolerations: Sequence[Toleration], taint: Taint) -> bool:
    """Tell whether one of a pod's tolerations matches a taint."""
    return bool(transform("taint.tolerates", tolerations, taint))


def edit(taints: Sequence[Taint], edits: Sequence[str]) -> list[Taint]:
    """Give a node's taints after `kubectl taint --overwrite` with these arguments."""
    return cast(list[Taint], transform("taint.edit", taints, edits))


def edit_tolerations(
    tolerations: Sequence[Toleration], *, add: Sequence[str] = (), remove: Sequence[str] = ()
) -> list[Toleration]:
    """Give a pod's tolerations with some added and some removed. One that is already covered is not added."""
    return cast(list[Toleration], transform("taint.editTolerations", tolerations, {"add": add, "remove": remove}))
