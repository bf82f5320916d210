"""From a login to its address, and who wants no mail."""

import pwd
import re
import subprocess
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from slurm_hooks.config import Config
from slurm_hooks.errors import GpueffError

# Narrower than the standard: nothing that a mailer could take for an option, file or second name.
_LOGIN = r"[A-Za-z0-9_][A-Za-z0-9_.+'=-]{0,63}"
_ADDRESS = re.compile(rf"{_LOGIN}@[A-Za-z0-9][A-Za-z0-9.-]{{0,252}}")
_LOOKUP_SECONDS = 10


class LookupFailed(GpueffError):
    """The address may be known later."""


def is_address(text: str) -> bool:
    return _ADDRESS.fullmatch(text) is not None


def is_login(text: str) -> bool:
    return re.fullmatch(_LOGIN, text) is not None


class Addresses:
    def __init__(self, config: Config) -> None:
        self._mail = config.mail
        self._known: dict[str, str | None] = {}

    def of(self, name: str) -> str | None:
        """A name is a login or already an address. None if the site has no address for it."""
        if name not in self._known:
            self._known[name] = self._find(name)
        return self._known[name]

    def _find(self, name: str) -> str | None:
        found = self._listed.get(name) or (name if is_address(name) else None)
        if not found and is_login(name):
            found = self._looked_up(name) or f"{name}@{self._mail.domain}"
        return found if found and is_address(found) else None

    @cached_property
    def _listed(self) -> dict[str, str]:
        if not (path := self._mail.address_file):
            return {}
        listed = {}
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        for number, line in enumerate(text.splitlines(), 1):
            cells = re.findall(r"[^\s,;:=|\"<>]+", line.partition("#")[0])
            found = [cell for cell in cells[1:] if "@" in cell]
            # A line without an @ is a title, a heading, or someone without an address.
            if len(found) == 1 and is_address(found[0]):
                listed[cells[0]] = found[0]
            elif any("@" in cell for cell in cells):
                raise GpueffError(f"{path}, line {number}: give a login and then one address")
        return listed

    def _looked_up(self, login: str) -> str | None:
        if not self._mail.lookup_command:
            return None
        command = [*self._mail.lookup_command, login]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LOOKUP_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise LookupFailed(f"mail.lookup_command failed: {error}") from error
        if done.returncode:
            raise LookupFailed(f"mail.lookup_command exited with {done.returncode} for {login}")
        return done.stdout.decode(errors="replace").strip() or None


def opt_out_file(config: Config, login: str) -> Path:
    if not is_login(login):
        raise GpueffError(f"{login!r} is not a login")
    return Path(config.spool, ".opt-out", login)


def has_opted_out(config: Config, login: str) -> bool:
    """Anyone can make a file there, so it counts only if its user or an admin did."""
    with suppress(OSError, KeyError, GpueffError):
        path = opt_out_file(config, login)
        owner = path.lstat().st_uid
        return owner in (0, path.parent.stat().st_uid) or owner == pwd.getpwnam(login).pw_uid
    return False
