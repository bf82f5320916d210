"""Sending what is in the outbox, by SMTP or sendmail."""

import smtplib
import ssl
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from slurm_hooks.config import Config
from slurm_hooks.errors import GpueffError
from slurm_hooks.mail.addresses import Addresses, LookupFailed
from slurm_hooks.mail.message import sender_of
from slurm_hooks.problems import Problems
from slurm_hooks.store.outbox import Outbox

_TIMEOUT_SECONDS = 30
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 60, 4 * 3600
_MOST_FAILED_LOOKUPS = 5
# sendmail's EX_DATAERR, EX_NOUSER and EX_NOHOST.
_BAD_ADDRESS = (65, 67, 68)
_THIS_HOST = ("localhost", "127.0.0.1", "::1")

Send = Callable[[str, bytes], None]


class Outage(GpueffError):
    """No mail can be sent for now."""


class Refused(GpueffError):
    """This one mail cannot."""

    def __init__(self, cause: str, for_good: bool) -> None:
        super().__init__(cause)
        self.for_good = for_good


def deliver(config: Config, outbox: Outbox, problems: Problems) -> int:
    """Each is marked as soon as it has gone, so a crash repeats one at most. Returns how many."""
    due = outbox.due(config.mail.run_cap)
    if not due:
        return 0
    addresses = Addresses(config)
    sent = failed_lookups = 0
    with transport(config) as send:
        for number, recipient, tries in due:
            pause = min(_FIRST_RETRY_SECONDS * 2 ** min(tries, 16), _LAST_RETRY_SECONDS)
            try:
                address = addresses.of(recipient)
                if address is None:
                    raise Refused("it has no address; see mail.domain", for_good=True)
                send(address, outbox.content(number))
            except (Refused, LookupFailed) as error:
                for_good = isinstance(error, Refused) and error.for_good
                outbox.mark_failed(number, str(error), None if for_good else pause)
                problems.leave_out(f"mail to {recipient} stays in the outbox: {error}")
                failed_lookups += isinstance(error, LookupFailed)
                if failed_lookups == _MOST_FAILED_LOOKUPS and not sent:
                    raise Outage(str(error)) from error
            else:
                outbox.mark_sent(number)
                sent += 1
    return sent


@contextmanager
def transport(config: Config) -> Iterator[Send]:
    mail, sender = config.mail, sender_of(config)[1]
    where = mail.sendmail if mail.transport == "sendmail" else f"{mail.smtp_host}:{mail.smtp_port}"
    try:
        with (_sendmail if mail.transport == "sendmail" else _smtp)(config, sender) as send:
            yield lambda to, content: send(to, b"To: %s\r\n%s" % (to.encode(), content))
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Outage(f"cannot send mail through {where}: {error}") from error


@contextmanager
def _smtp(config: Config, sender: str) -> Iterator[Send]:
    mail = config.mail
    tls = mail.tls
    if tls == "auto":
        tls = (
            "tls"
            if mail.smtp_port == 465
            else "none"
            if mail.smtp_host in _THIS_HOST
            else "starttls"
        )
    # Naming ourselves spares a DNS look-up.
    server = mail.smtp_host, mail.smtp_port, sender.partition("@")[2]
    if tls == "tls":
        smtp: smtplib.SMTP = smtplib.SMTP_SSL(
            *server, timeout=_TIMEOUT_SECONDS, context=ssl.create_default_context()
        )
    else:
        smtp = smtplib.SMTP(*server, timeout=_TIMEOUT_SECONDS)

    def send(to: str, content: bytes) -> None:
        try:
            smtp.sendmail(sender, [to], content)
        except (smtplib.SMTPRecipientsRefused, smtplib.SMTPDataError) as error:
            answer: Any = error.args
            code, said = answer[0][to] if len(answer) == 1 else answer
            if code == 421:
                raise
            raise Refused(f"{code} {said.decode(errors='replace')}", code >= 500) from error

    try:
        if tls == "starttls":
            smtp.starttls(context=ssl.create_default_context())
        if mail.smtp_user:
            smtp.login(mail.smtp_user, Path(mail.smtp_password_file).read_text().rstrip("\r\n"))
        yield send
        with suppress(OSError):
            smtp.quit()
    finally:
        smtp.close()


@contextmanager
def _sendmail(config: Config, sender: str) -> Iterator[Send]:
    def send(to: str, content: bytes) -> None:
        command = config.mail.sendmail, "-i", "-f", sender, "--", to
        text = content.replace(b"\r\n", b"\n")
        done = subprocess.run(command, input=text, capture_output=True, timeout=_TIMEOUT_SECONDS)
        said = f"it exited with {done.returncode}: {done.stderr.decode(errors='replace').strip()}"
        if done.returncode in _BAD_ADDRESS:
            raise Refused(said, for_good=True)
        if done.returncode:
            raise OSError(said)

    yield send
