"""Evasion attacks: the nearest point that a classifier gets wrong."""

from advrepro.attacks.contract import Result, Status

__all__ = ["Result", "Status"]
