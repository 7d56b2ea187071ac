"""What made a result."""

import platform
from importlib.metadata import version

_PACKAGES = ("idadv", "mitsuba", "drjit", "numpy", "torch", "timm", "cma")


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
