"""Simulate and learn policies when people game them.

The public names are listed in `__init__.pyi`, and each loads on first use, so that the command
line starts quickly.
"""

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version  # slow to import

        return version("strategic-abm")
    return _load(name)
