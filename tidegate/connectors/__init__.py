"""Reading sources. A package adds its own under the entry point group `tidegate.connectors`.

The names in `__all__` are public API.
"""

from tidegate.connectors.base import Connector, Page, Record, RetryLaterError, Source
from tidegate.errors import InputError, ServiceError

__all__ = ["Connector", "InputError", "Page", "Record", "RetryLaterError", "ServiceError", "Source"]
