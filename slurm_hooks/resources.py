"""The hooks, templates and units that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def shipped(folder: str) -> Path:
    """A top-level folder of the repository, in a checkout or as the wheel carries it."""
    in_wheel = _PACKAGE / "data"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parent) / folder
