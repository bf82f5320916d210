"""Pages in a real browser."""

import html
import json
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


def measured(page, expression, width, *options):
    """The value of a JavaScript expression on the page, in a frame of that width."""
    frame = page.with_name("frame.html")
    script = f"document.body.textContent = JSON.stringify(frames[0].eval({json.dumps(expression)}))"
    frame.write_text(
        f'<iframe style="width: {width}px; height: 800px; border: 0" '
        f'srcdoc="{html.escape(page.read_text())}" onload="{html.escape(script)}"></iframe>'
    )
    text = chromium(frame, "--dump-dom", "--hide-scrollbars", *options)
    return json.loads(html.unescape(text.partition("<body>")[2].partition("</body>")[0]))
