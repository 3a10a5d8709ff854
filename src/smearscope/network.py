"""Tells this computer's own addresses from those that data must be encrypted for."""

from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    """Say whether a host name or address means this computer."""
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
