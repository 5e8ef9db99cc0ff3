"""Commands, tokens and configuration for `kubeadm join`.

Only the functions whose names start with `expose_` return secrets. Do not log their results.
"""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, cast

from kuberefit._convert import transform
from kuberefit.types import Taint

__all__ = [
    "Outline",
    "Parts",
    "ca_hash",
    "ca_hashes",
    "expose_command",
    "expose_configuration",
    "expose_new_token",
    "expose_secret",
    "expose_token",
    "parse",
]


class Parts(TypedDict):
    """The parts of a worker's join command."""

    endpoint: str
    token: str
    caHashes: Sequence[str]


class Outline(TypedDict):
    """A join command without its secrets. `text` is the whole command, with the secrets masked."""

    endpoint: str | None
    tokenId: str | None
    caHashes: list[str]
    controlPlane: bool
    nodeName: str | None
    criSocket: str | None
    text: str


def parse(command: str | Parts) -> Outline:
    """Validate a pasted `kubeadm join` command, and return the parts that are safe to log."""
    return cast(Outline, transform("join.parse", command))


def ca_hash(text: str) -> str:
    """Return the `sha256:HEX` value for `--discovery-token-ca-cert-hash`.

    `text` is a PEM certificate, `cluster-info` or a kubeconfig. It must have only one CA key.
    """
    return cast(str, transform("join.caHash", text))


def ca_hashes(text: str) -> list[str]:
    """Like `ca_hash`, but return a hash for each key in a bundle."""
    return cast(list[str], transform("join.caHashes", text))


def expose_command(command: str | Parts) -> str:
    """Return the command on one line, with its secrets, quoted for a POSIX shell."""
    return cast(str, transform("join.exposeCommand", command))


def expose_token(command: str | Parts) -> str | None:
    """Return the command's whole token, if it has one."""
    return cast(str | None, transform("join.exposeToken", command))


def expose_new_token() -> str:
    """Return a random bootstrap token. A cluster accepts it once its Secret exists."""
    return cast(str, transform("join.exposeNewToken", list(secrets.token_bytes(32))))


def expose_secret(token: str, expiration: str, description: str = "") -> dict[str, Any]:
    """Return the Secret that makes a cluster accept a token until an RFC 3339 time."""
    return cast(dict[str, Any], transform("join.exposeSecret", token, expiration, description))


def expose_configuration(
    command: str | Parts,
    minor: int,
    *,
    node_name: str | None = None,
    cri_socket: str | None = None,
    taints: Sequence[Taint] | None = None,
    kubelet_args: Mapping[str, str] | Sequence[tuple[str, str]] = (),
    ignore_preflight_errors: Sequence[str] | None = None,
) -> str:
    """Return the command as a JoinConfiguration for kubeadm 1.`minor`. An option overrides the command's own flag."""
    options = {
        "nodeName": node_name,
        "criSocket": cri_socket,
        "taints": taints,
        "kubeletArgs": list(kubelet_args.items()) if isinstance(kubelet_args, Mapping) else kubelet_args,
        "ignorePreflightErrors": ignore_preflight_errors,
    }
    return cast(str, transform("join.exposeConfiguration", command, minor, options))
