"""Patches manifests."""

from collections.abc import Mapping, Sequence
from typing import Literal

from kuberefit import _native
from kuberefit._convert import to_json


def patch(
    text: str,
    patch: str | Mapping[str, object] | Sequence[Mapping[str, object]],
    type: Literal["strategic", "merge", "json"] = "strategic",
    *,
    kind: str | None = None,
    name: str | None = None,
    namespace: str | None = None,
) -> str:
    """Patch YAML or JSON as kubectl would, changing only the characters that must change.

    `patch` is a dictionary, a list, or a string of YAML or JSON. `kind`, `name` and `namespace` select the
    documents to patch.

    >>> patch("replicas: 2 # at night", {"replicas": 3}, "merge")
    'replicas: 3 # at night'
    """
    request = {"patch": patch, "type": type, "kind": kind, "name": name, "namespace": namespace}
    return _native.patch(text, to_json(request))
