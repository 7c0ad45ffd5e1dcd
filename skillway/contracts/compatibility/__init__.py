"""Whether a caller of one contract can be served by another, and what differs between them."""

from skillway.contracts.compatibility.breaks import breaking_changes
from skillway.contracts.compatibility.diff import differences
from skillway.contracts.compatibility.findings import Break, Difference

__all__ = ["Break", "Difference", "breaking_changes", "differences"]
