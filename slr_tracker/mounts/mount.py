"""What the bridge needs of a mount."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple


class MountStatus(NamedTuple):
    tracking: bool
    applied_arcsec: complex | None
    """On the sky, in the message's axes."""
    az_deg: float | None = None
    el_deg: float | None = None
    max_rate_arcsec_s: float | None = None


class Mount(ABC):
    """After any exception it is closed, and a new one is made."""

    @abstractmethod
    def follow(self, message: dict[str, Any], remaining_s: float) -> None:
        """Move toward the offset of a valid message, for no longer than that stays valid."""

    @abstractmethod
    def status(self) -> MountStatus: ...

    @abstractmethod
    def close(self) -> None: ...


def reversed_as(value: complex, reverse: tuple[bool, bool]) -> complex:
    return complex(-value.real if reverse[0] else value.real, -value.imag if reverse[1] else value.imag)
