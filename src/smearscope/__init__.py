"""An automated microscope that reads Ziehl-Neelsen sputum smears.

The names here are the Python interface. Each is imported on first use, so that commands start fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from smearscope.errors import InputError, SmearscopeError
from smearscope.version import VERSION

if TYPE_CHECKING:
    from smearscope.api.detection import detect
    from smearscope.api.scanning import import_images, scan
    from smearscope.api.stored_scan import FoundObject, StoredField, StoredScan, open_scan

__version__ = VERSION
__all__ = [
    "FoundObject",
    "InputError",
    "SmearscopeError",
    "StoredField",
    "StoredScan",
    "detect",
    "import_images",
    "open_scan",
    "scan",
]
_MODULES = {"detect": "detection", "import_images": "scanning", "scan": "scanning"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'smearscope' has no attribute {name!r}")
    return getattr(import_module(f"smearscope.api.{_MODULES.get(name, 'stored_scan')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
