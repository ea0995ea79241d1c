"""The library that runs on nodes.

The public API is what this module and `tidegate.spark` list in `__all__`. Everything else is
internal, and may change in any release.
"""

from tidegate.errors import TidegateError
from tidegate.model.event import Event

__all__ = ["Event", "TidegateError"]
