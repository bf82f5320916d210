import signal
import ssl
import subprocess

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from tests.mail.mail_site import ended
from tests.mail.server import free_port, smtp_server
from tests.records import sacct
from tests.support import GPUEFF


def three_mails(site, settings=""):
    site.configure(f'summaries = "all"\n{settings}')
    site.load(sacct(*(ended(n, User=f"u{n}") for n in (1, 2, 3))))


def recipients(server):
    return [to for (to,), _ in server.mails]


def test_an_outage_loses_nothing_and_hands_mailprog_back(site):
    port = free_port()
    site.base = site.base.replace(str(site.server.port), str(port))
    three_mails(site)
    assert "mail waits in the outbox" in site.send(status=3).stderr
    assert not (site.spool / ".mail/alive").exists()
    assert site("mail", "queue").stdout.count("waiting") == 3
    with smtp_server(port) as server:
        site.send()
    assert len(server.mails) == 3
    assert (site.spool / ".mail/alive").exists()


@pytest.mark.parametrize(
    ("answer", "state"), [("550 no such user", "refused"), ("450 later", "waiting")]
)
def test_one_bad_address_blocks_no_other(site, answer, state):
    three_mails(site)
    site.server.answers["u1@example.org"] = answer
    site.send(status=3)
    assert recipients(site.server) == ["u2@example.org", "u3@example.org"]
    assert site("mail", "queue").stdout.splitlines()[1].split()[2] == state
    site.server.answers.clear()
    site("mail", "queue", "--retry")
    site.send()
    assert len(site.server.mails) == 3


def test_a_kill_repeats_only_the_mail_in_flight_with_the_same_id(site):
    three_mails(site, "run_cap = 1\n")
    site.send()
    site.configure('summaries = "all"\n')
    with subprocess.Popen([GPUEFF, "--config", site.config, "mail", "send"]) as sender:
        site.server.on_mail = sender.kill
    assert sender.returncode == -signal.SIGKILL
    site.server.on_mail = lambda: None
    site.send()
    ids = [message["Message-ID"] for message in site.server.messages]
    assert (len(ids), len(set(ids)), ids[1]) == (4, 3, ids[2])


@pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")
@pytest.mark.parametrize("tls", ["starttls", "tls"])
def test_tls_and_login(site, monkeypatch, tls):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(site.folder / "ca.pem")
    (site.folder / "password").write_text("open sesame\n")
    options = {"tls_context" if tls == "starttls" else "ssl_context": context}

    def check(server, session, envelope, mechanism, data):
        return AuthResult(success=data == (b"mailer", b"open sesame"))

    with smtp_server(
        authenticator=check, auth_required=True, auth_require_tls=tls == "starttls", **options
    ) as server:
        site.base = site.base.replace(str(site.server.port), str(server.port))
        site.configure(
            f'tls = "{tls}"\nsmtp_user = "mailer"\nsmtp_password_file = "{site.folder}/password"\n'
        )
        assert "CERTIFICATE_VERIFY_FAILED" in site("mail", "test", "u1", status=1).stderr
        monkeypatch.setenv("SSL_CERT_FILE", str(site.folder / "ca.pem"))
        site("mail", "test", "u1")
    assert server.subjects == ["A test from gpueff"]


def test_sendmail(site):
    site.script("sendmail", f'echo "$@" >{site.folder}/call; /bin/cat >{site.folder}/mail')
    site.configure(f'transport = "sendmail"\nsendmail = "{site.folder}/bin/sendmail"\n')
    site("mail", "test", "u1")
    assert (site.folder / "call").read_text() == "-i -f hpc@example.org -- u1@example.org\n"
    assert (site.folder / "mail").read_bytes().startswith(b"To: u1@example.org\nContent-Type")


def test_addresses_come_from_the_file_then_the_command_then_the_domain(site):
    (site.folder / "addresses").write_text('\ufeffUsers\n\nlogin;mail\n"u1";one@example.net\r\n')
    site.script("lookup", '[ "$1" != u2 ] || echo two@example.net')
    listed = f'address_file = "{site.folder}/addresses"\n'
    three_mails(site, f'{listed}lookup_command = ["{site.folder}/bin/lookup"]\n')
    site.send()
    assert recipients(site.server) == ["one@example.net", "two@example.net", "u3@example.org"]


@pytest.mark.parametrize(
    "output", ["a@example.net, b@example.net", "a@example.net\\nBcc: b", "-oQ@x"]
)
def test_no_address_adds_a_recipient(site, output):
    site.script("lookup", f"printf -- '{output}'")
    site.configure(f'lookup_command = ["{site.folder}/bin/lookup"]\n')
    assert "no address" in site("mail", "test", "u1", status=1).stderr
    assert site.server.mails == []


def test_only_its_owner_reads_the_outbox(site):
    assert (site.folder / "gpueff.db.mail").stat().st_mode & 0o077 == 0
