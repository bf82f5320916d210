"""The real server and real munge, asked by other users."""

import json
import os
import pwd
import subprocess
import tempfile
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.mail.server import free_port
from tests.records import job, readings, sacct
from tests.support import GPUEFF, Gpueff, need, need_programs, wait_until

RIGHTS = """#!/bin/sh
echo 'User|Admin|Coord Accounts'; echo 'bin|None|physics'; echo 'sys|Operator|'
"""


class Served:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.admin = Gpueff(folder / "admin", folder / "bin")
        self.user = Gpueff(folder / "user")
        self.settings = f'[serve]\nmunge_socket = "{folder}/socket"\nuser = "root"\n'
        with self.admin.config.open("a") as file:
            file.write(f'{self.settings}listen = "127.0.0.1:{self.port}"\nrequests_a_minute = 30\n')
        with self.user.config.open("a") as file:
            file.write(f'{self.settings}url = "http://127.0.0.1:{self.port}"\n')

    def ask(self, login, *words, **options):
        """The client, with munge run as that user."""
        account = pwd.getpwnam(login)
        become = (
            f"/usr/bin/setpriv --reuid={account.pw_uid} --regid={account.pw_gid} --clear-groups"
        )
        (self.folder / "bin/munge").write_text(f'#!/bin/sh\nexec {become} /usr/bin/munge "$@"\n')
        (self.folder / "bin/munge").chmod(0o755)
        return self.user(*words, env={"PATH": str(self.folder / "bin")}, **options)

    def view(self, login, *words):
        return json.loads(self.ask(login, *words, "--format=json").stdout)

    def post(self, body):
        connection = HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request("POST", "/query", body)
            return connection.getresponse().status
        except ConnectionRefusedError:
            return None
        finally:
            connection.close()

    def credential(self, words):
        command = "munge", f"--socket={self.folder}/socket"
        return subprocess.run(command, input=json.dumps(words).encode(), capture_output=True).stdout


@pytest.fixture(scope="module")
def served():
    need(os.geteuid() == 0, "asking as other users needs root")
    need_programs("munged", "setpriv")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "bin").mkdir()
        (folder / "bin/sacctmgr").write_text(RIGHTS)
        (folder / "bin/sacctmgr").chmod(0o755)
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        served = Served(folder)
        rows = (
            job(1, User="daemon", Account="vision", JobName="own"),
            job(2, User="u2", Account="physics", JobName="secret-physics"),
            job(3, User="u3", Account="vision", JobName="secret-vision"),
            job(1, start=-99999, end=-99990, User="u3", Account="vision", JobName="secret-reused"),
        )
        served.admin.load(sacct(*rows), readings((0, 60, 50)))
        files = (
            f"--{key}={folder}/{key.partition('-')[0]}"
            for key in ("socket", "key-file", "pid-file", "seed-file")
        )
        with (
            subprocess.Popen(
                ["/usr/sbin/munged", "-F", "-f", *files], stderr=subprocess.DEVNULL
            ) as munged,
            subprocess.Popen([GPUEFF, "--config", served.admin.config, "serve"]) as server,
        ):
            try:
                wait_until(lambda: served.post(served.credential(["jobs"])) == 200)
                yield served
            finally:
                server.terminate()
                munged.terminate()


@pytest.mark.parametrize(
    "words", ["1", "1 --explain", "1 --format=html", "seff 1", "jobs", "jobs --by=name", "report"]
)
def test_a_user_gets_their_own_and_nothing_else(served, words):
    text = served.ask("daemon", *words.split()).stdout
    assert "0.5" in text
    assert not any(word in text for word in ("secret", "u2", "u3", "Another job"))


def test_the_answer_is_that_of_the_database(served):
    for words in (["jobs"], ["report"], ["1"]):
        assert served.view("sys", *words) == served.admin.json(*words)


def test_another_users_job_is_as_if_it_were_not_there(served):
    hidden, absent = (
        served.ask("daemon", n, status=1).stderr.replace(f"job {n}", "") for n in "29"
    )
    assert hidden == absent
    assert served.view("daemon", "jobs", "-u", "u2")["rows"] == []
    assert served.view("daemon", "report", "-A", "vision")["attempts"] == 1
    assert "your own report" in served.ask("daemon", "report", "-u", "u2", status=1).stderr


def test_a_coordinator_sees_the_account(served):
    assert [row["job_id"] for row in served.view("bin", "jobs")["rows"]] == ["2"]
    assert list(served.view("bin", "report", "-A", "physics")["by_user"]) == ["u2"]


def test_the_server_writes_no_file_and_runs_no_other_command(served):
    assert served.post(served.credential(["report", "-o", f"{served.folder}/out.html"])) == 200
    assert not list(served.folder.glob("**/out.html")) + list(served.folder.glob("**/*.reports"))
    for words in (["reconcile"], ["--db=x", "jobs"], ["jobs", "--help"], 7, []):
        assert served.post(served.credential(words)) == 400


def test_a_request_needs_a_fresh_credential_of_bounded_size(served):
    once = served.credential(["jobs"])
    assert [served.post(body) for body in (once, once, b'["jobs"]', b"x" * 40_000)] == [
        200,
        401,
        401,
        413,
    ]


def test_one_users_rate_is_limited_and_not_anothers(served):
    refused = [served.ask("nobody", "jobs", status=None).stderr for _ in range(40)]
    assert (refused[0], "too many requests" in refused[-1]) == ("", True)
    served.ask("bin", "jobs")
