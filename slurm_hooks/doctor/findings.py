"""What a check says."""

import subprocess
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from slurm_hooks.errors import GpueffError

OK, UNCHECKED, WARNING, FAILURE = "ok", "unchecked", "warning", "failure"
EXIT_STATUS = {OK: 0, UNCHECKED: 0, WARNING: 1, FAILURE: 2}


class Finding(NamedTuple):
    level: str
    text: str
    remedy: str = ""


def expect(is_so: object, so: str, level: str, otherwise: str, remedy: str) -> Finding:
    return Finding(OK, so) if is_so else Finding(level, otherwise, remedy)


def attempted(what: str, check: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except (GpueffError, OSError, subprocess.TimeoutExpired) as error:
        yield Finding(UNCHECKED, f"{what}: {error}")


def unit(name: str) -> Iterator[Finding]:
    if not Path("/run/systemd/system").is_dir():
        yield Finding(UNCHECKED, f"{name}: systemd is not running here")
        return
    done = subprocess.run(["systemctl", "is-active", "--quiet", name], timeout=20)
    remedy = f"systemctl enable --now {name}"
    yield expect(
        done.returncode == 0, f"{name} is active", WARNING, f"{name} is not active", remedy
    )


def file_system(path: str) -> str:
    """The type of the one that a path is, or would be, on."""
    mounts = [line.split()[1:3] for line in Path("/proc/self/mounts").read_text().splitlines()]
    above = [
        (len(at), n, kind)
        for n, (at, kind) in enumerate(mounts)
        if Path(path).resolve().is_relative_to(at)
    ]
    return max(above)[2]


def local_disk(what: str, path: str) -> Iterator[Finding]:
    kind = file_system(path)
    is_shared = kind.startswith(
        ("nfs", "lustre", "gpfs", "beegfs", "cifs", "ceph", "panfs", "weka", "fuse")
    )
    wrong = f"the {what} is on {kind}, where SQLite can be damaged"
    yield expect(
        not is_shared,
        f"the {what} is on a local disk",
        FAILURE,
        wrong,
        f"move {path} to a local disk",
    )
    if Path(path).exists():
        is_open = Path(path).stat().st_mode & 0o006 and Path(path).parent.stat().st_mode & 0o001
        yield expect(
            not is_open,
            f"the {what} is private",
            FAILURE,
            f"any user can open the {what}",
            f"chmod o= {path}",
        )


def listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:5]) + (f" and {len(ordered) - 5:,} more" if ordered[5:] else "")
