"""Converts Python values for the native module, which takes and returns JSON."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import date, datetime, timezone
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import Any, Protocol, TypeAlias

from kuberefit import _native

Range: TypeAlias = str | IPv4Network | IPv6Network
Address: TypeAlias = str | IPv4Address | IPv6Address
FilePath: TypeAlias = str | os.PathLike[str]


class ClientModel(Protocol):
    """An object of the official Kubernetes client, such as a `V1NodeList` or a `V1Taint`."""

    def to_dict(self) -> Any: ...


def require_type(value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"expected a {kind.__name__}, but got a {type(value).__name__}")


def _to_serializable(value: object) -> object:
    """Convert a value that `json.dumps` cannot serialise by itself."""
    if isinstance(value, IPv4Network | IPv6Network | IPv4Address | IPv6Address):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime):
        # YAML takes a time without a zone to be in UTC.
        in_utc = value.astimezone(timezone.utc) if value.tzinfo else value
        return in_utc.strftime("%Y-%m-%dT%H:%M:%SZ")
    if isinstance(value, date):
        return value.isoformat()
    # The official client's models map their own names, such as `node_name`, to the API's.
    if api_names := getattr(value, "attribute_map", None):
        fields = {api_name: getattr(value, name) for name, api_name in api_names.items()}
        return {api_name: field for api_name, field in fields.items() if field is not None}
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
        return list(value)
    # A set is refused because it has no order, and equal inputs must give equal plans.
    hint = "a sorted list" if isinstance(value, Set) else "dictionaries, lists, strings and numbers"
    raise TypeError(f"kuberefit cannot convert a {type(value).__name__} to JSON; pass {hint} instead")


def to_json(value: object) -> str:
    return json.dumps(value, default=_to_serializable, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def as_list(names: Iterable[str]) -> list[str]:
    # A string is iterable too, but means one name.
    return [names] if isinstance(names, str) else list(names)


def to_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def transform(name: str, *arguments: object) -> Any:
    """Call a Rust function by its name, such as `cidr.parse`."""
    return json.loads(_native.transform(name, to_json(arguments)))
