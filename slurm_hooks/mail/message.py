"""From a letter to the bytes of a mail."""

import hashlib
from email.charset import QP, Charset
from email.header import Header
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formataddr, formatdate, parseaddr

from slurm_hooks.config import Config
from slurm_hooks.errors import GpueffError
from slurm_hooks.mail.addresses import is_address
from slurm_hooks.render.letters import Letter, letter_html, letter_text
from slurm_hooks.store.outbox import Queued
from slurm_hooks.words import plain

_MOST_SUBJECT_CHARS = 240
_UTF_8 = Charset("utf-8")
_UTF_8.body_encoding = QP


def sender_of(config: Config) -> tuple[str, str]:
    name, address = parseaddr(config.mail.sender)
    if not is_address(address):
        raise GpueffError('set mail.sender to an address, such as "GPU reports <hpc@example.org>"')
    return plain(name), address


def queued(config: Config, letter: Letter, key: str, user: str, recipient: str, now: int) -> Queued:
    """The key decides the Message-ID, so a mail that is sent again is the same mail."""
    digest = hashlib.sha256(key.encode()).hexdigest()[:32]
    # Quoted-printable text cannot hold "=_", so these boundaries are safe.
    message = MIMEMultipart("alternative", f"=_{digest}")
    for text, subtype in (
        (letter_text(letter, config), "plain"),
        (letter_html(letter, config), "html"),
    ):
        message.attach(MIMEText(text, subtype, _UTF_8))  # type: ignore[arg-type]
    if letter.attachment:
        attachment = MIMEText(letter.attachment, "html", "utf-8")
        attachment.add_header("Content-Disposition", "attachment", filename="gpu-report.html")
        message = MIMEMultipart("mixed", f"=_all_{digest}", [message, attachment])
    sender = sender_of(config)
    subject = plain(letter.subject)[:_MOST_SUBJECT_CHARS]
    # A name that looks like an encoded word must be encoded, or a reader would decode it.
    charset = "us-ascii" if subject.isascii() and "=?" not in subject else "utf-8"
    message["From"] = formataddr(sender)
    message["Subject"] = Header(subject, charset, header_name="Subject")  # type: ignore[assignment]
    message["Date"] = formatdate(now, localtime=True)
    message["Message-ID"] = f"<{digest}@{sender[1].partition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    content = message.as_bytes(policy=message.policy.clone(linesep="\r\n"))
    return Queued(key, letter.kind, user, recipient, subject, content)
