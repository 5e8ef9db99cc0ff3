"""Functions on CIDR ranges. A range may be given as text or as an `ipaddress` network."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from kuberefit._convert import Address, Range, transform

__all__ = ["Address", "Range", "move_address", "next_free", "overlaps", "parse", "rewrite"]


def parse(text: Range) -> IPv4Network | IPv6Network:
    """Parse a range strictly. Host bits, leading zeros and a missing prefix length are refused.

    >>> parse(" FD01:0::/64")
    IPv6Network('fd01::/64')
    """
    return ip_network(transform("cidr.parse", text))


def overlaps(a: Range, b: Range) -> bool:
    """Tell whether two ranges share an address.

    >>> overlaps("10.0.0.0/8", "10.2.0.0/16")
    True
    """
    return bool(transform("cidr.overlaps", a, b))


def next_free(like: Range, taken: Iterable[Range]) -> IPv4Network | IPv6Network | None:
    """Find a private range of the same size and family as `like` that overlaps none of `taken`.

    >>> next_free("10.1.0.0/16", ["10.1.0.0/16", "10.2.7.0/24"])
    IPv4Network('10.3.0.0/16')
    """
    found = transform("cidr.nextFree", like, list(taken))
    return None if found is None else ip_network(found)


def move_address(address: Address, old: Range, new: Range) -> IPv4Address | IPv6Address:
    """Return the address that has the same offset in `new` as `address` has in `old`.

    >>> move_address("10.152.183.10", "10.152.183.0/24", "10.96.0.0/20")
    IPv4Address('10.96.0.10')
    """
    return ip_address(transform("cidr.moveAddress", address, old, new))


def rewrite(text: str, old: Range, new: Range) -> str:
    """Replace each mention of the range `old` with `new`, and keep the rest of the text.

    >>> rewrite("10.1.0.0/16,110.1.0.0/16", "10.1.0.0/16", "10.2.0.0/16")
    '10.2.0.0/16,110.1.0.0/16'
    """
    return str(transform("cidr.rewrite", text, old, new))
