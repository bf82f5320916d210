"""A real SMTP server on loopback."""

import email
import email.policy
import re
import socket
from contextlib import contextmanager

from aiosmtpd.controller import Controller


class Server:
    def __init__(self, port):
        self.port = port
        # Each mail's recipients and bytes; and the answer to give for an address.
        self.mails = []
        self.answers = {}
        self.on_mail = lambda: None
        self.settings = (
            '[mail]\nsender = "GPU reports <hpc@example.org>"\ndomain = "example.org"\n'
            f'smtp_host = "127.0.0.1"\nsmtp_port = {port}\n'
        )

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.answers:
            envelope.rcpt_tos.append(address)
        return self.answers.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        self.mails.append((envelope.rcpt_tos, envelope.content))
        self.on_mail()
        return "250 OK"

    @property
    def messages(self):
        return [email.message_from_bytes(m, policy=email.policy.default) for _, m in self.mails]

    def mails_by_id(self):
        return {re.search(rb"Message-ID: (\S+)", content)[1]: to for to, content in self.mails}

    @property
    def subjects(self):
        return [message["Subject"] for message in self.messages]


def body(message, subtype="plain"):
    return " ".join(message.get_body([subtype]).get_content().split())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def smtp_server(port=None, **options):
    server = Server(port or free_port())
    controller = Controller(
        server, "127.0.0.1", server.port, server_hostname="localhost", **options
    )
    controller.start()
    try:
        yield server
    finally:
        controller.stop()
