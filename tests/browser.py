"""Pages in a real browser."""

import os
import shutil
import subprocess
import tempfile

from tests.support import need_programs

_QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def chromium(page, *options):
    need_programs("chromium")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [shutil.which("chromium"), *_QUIET.split(), f"--user-data-dir={profile}"]
        command += ["--no-sandbox"] * (os.geteuid() == 0)
        command += [*options, page.as_uri()]
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=90
        ).stdout


def dom(page):
    """The page as the browser has parsed it, after any script has run."""
    return chromium(page, "--dump-dom")
