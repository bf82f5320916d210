"""What several test modules share."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests/data"
PUBLIC = ROOT.parent / "shared/data/public"
GPUEFF = str(Path(sys.executable).with_name("gpueff"))


def need(condition, reason):
    """Skip where something is missing. CI must have it."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_programs(*names):
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    missing = [name for name in names if not shutil.which(name, path=path)]
    need(not missing, f"needs {', '.join(missing)}; run tests/install-system-packages.sh as root")


def public(name):
    if not (PUBLIC / name).exists():
        pytest.skip(f"{name} is a real site's file, which is not part of the project")
    return PUBLIC / name


def wait_until(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.05 if seconds <= 30 else 0.5)
    return result


def build_stand_in(folder):
    """Compile the stand-in NVML into a folder, for LD_LIBRARY_PATH."""
    need_programs("gcc")
    source, library = ROOT / "tests/stand_in_nvml.c", folder / "libnvidia-ml.so.1"
    subprocess.run(["gcc", "-shared", "-fPIC", "-O1", "-o", library, source], check=True)
    return folder


class Gpueff:
    """The command line, in this process, with its own database and no Slurm."""

    def __init__(self, folder, bin_dir="/nonexistent"):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.db = folder / "gpueff.db"
        self.spool = folder / "spool"
        self.spool.mkdir(exist_ok=True)
        self.config = folder / "config.toml"
        self.config.write_text(
            f'database = "{self.db}"\nspool = "{self.spool}"\n[slurm]\nbin_dir = "{bin_dir}"\n'
        )

    def __call__(self, *arguments, status=0, **options):
        from click.testing import CliRunner

        from slurm_hooks.cli import cli

        arguments = ["--config", self.config, *arguments]
        result = CliRunner().invoke(
            cli, list(map(str, arguments)), catch_exceptions=False, **options
        )
        assert status in (None, result.exit_code), result.output
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--format", "json").stdout)

    def load(self, *contents, options=(), status=0):
        """Import files with these contents."""
        paths = [self.folder / f"input{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self("import", *options, *paths, status=status)
