import os
import time

import pytest

from tests.mail.mail_site import NOW, ended
from tests.mail.server import body
from tests.records import marks, readings, sacct

IDLE = readings((NOW - 70, NOW - 10, 0))
BUSY = readings((NOW - 70, NOW - 10, 100))


def ready_to_take(site, *rows):
    site.load(sacct(ended(99)))
    site.send()
    site.queue(*rows)


def test_nothing_is_sent_until_the_site_configures_it(gpueff):
    gpueff.load(sacct(ended()))
    assert "mail.sender" in gpueff("mail", "send", status=1).stderr
    gpueff("reconcile", status=3)
    assert not list(gpueff.folder.glob("*.mail"))


def test_one_who_asked_gets_one_summary_once_the_state_is_final(site):
    first, again = ended(state="NODE_FAIL", end=NOW - 40), ended(start=NOW - 40)
    ready_to_take(site, first)
    assert not site.mailprog(first, "Failed", "u1,friend@example.net")
    site.load(sacct(first), BUSY)
    site.queue(first | {"State": "PENDING"})
    site.send()
    assert site.server.mails == []
    site.queue(again)
    assert not site.mailprog(again, to="u1,friend@example.net")
    site.load(sacct(again))
    site.send()
    site.send()
    assert sorted(to for to, _ in site.server.mails) == [["friend@example.net"], ["u1@example.org"]]
    message = site.server.messages[0]
    assert message["Subject"] == "Job 1 (train) COMPLETED: kept at least 0.5 of 1.0 GPU-hours (50%)"
    assert site.json("1")["verdict"] in body(message)
    assert "A node failed under it" in body(message, "html")


@pytest.mark.parametrize(
    "case",
    [
        "began",
        "a CPU job",
        "unconfigured",
        "bad settings",
        "stopped",
        "opted out",
        "odd address",
        "no Slurm",
        "hung",
    ],
)
def test_all_other_mail_goes_on_unchanged(site, case):
    row = ended(AllocTRES="cpu=1") if case == "a CPU job" else ended()
    ready_to_take(site, row)
    if case == "unconfigured":
        site.config.write_text("")
    elif case == "bad settings":
        site.configure("nonsense")
    elif case == "stopped":
        os.utime(site.spool / ".mail/alive", (0, time.time() - 700))
    elif case == "opted out":
        site("mail", "opt-out", "u1")
    elif case == "no Slurm":
        site.script("squeue", "exit 1")
    elif case == "hung":
        site.config.unlink()
        os.mkfifo(site.config)
    to = "|tee x" if case == "odd address" else "u1"
    assert site.mailprog(row, "Began" if case == "began" else "Ended", to)
    assert list((site.spool / ".mail").glob("*.json")) == []


def test_a_job_that_never_reaches_the_ledger_still_gets_slurms_words(site):
    ready_to_take(site, ended())
    assert not site.mailprog(ended())
    site.send()
    assert site.server.mails == []
    site.earlier(4000)
    site.send()
    assert site.server.subjects == ["Slurm Job_id=1 Name=a, b\\nc Ended"]


def test_another_users_job_of_the_same_id_is_never_shown(site):
    ready_to_take(site, ended())
    assert not site.mailprog(ended())
    site.load(sacct(ended(User="u2", JobName="secret")))
    site.send()
    site.earlier(4000)
    site.send()
    assert b"secret" not in site.server.mails[0][1]


@pytest.mark.parametrize(
    ("who", "files", "mails"),
    [
        ("asked", [sacct(ended()), IDLE], 0),
        ("all", [sacct(ended()), BUSY], 1),
        ("all", [sacct(ended(start=NOW - 900, end=NOW - 800))], 0),
        ("wasteful", [sacct(ended()), IDLE], 1),
        ("wasteful", [sacct(ended()), BUSY], 0),
        ("wasteful", [sacct(ended()), readings((NOW - 70, NOW - 30, 0))], 0),
        ("wasteful", [sacct(ended(state="FAILED")), BUSY], 0),
        ("wasteful", [sacct(ended(state="FAILED")), BUSY, marks(checkpoint=NOW - 69)], 1),
        ("wasteful", [sacct(ended(state="NODE_FAIL")), BUSY, marks(checkpoint=NOW - 69)], 0),
    ],
    ids=[
        "asked",
        "all",
        "old",
        "idle",
        "busy",
        "thin-coverage",
        "unconfirmed",
        "confirmed",
        "node-failure",
    ],
)
def test_the_site_chooses_who_gets_one(site, who, files, mails):
    site.configure(f'summaries = "{who}"\nwaste_hours = 0.5\n')
    site.load(*files)
    site.send()
    assert len(site.server.mails) == mails


def test_five_thousand_failing_jobs_make_one_digest(site):
    site.configure('summaries = "all"\n')
    for first in (1, 2501):
        site.queue(*[ended(9999, "RUNNING")] * (first == 1))
        site.load(sacct(*(ended(n, "FAILED") for n in range(first, first + 2500))))
        site.send()
    site.send()
    assert site.server.subjects == ["5,000 jobs ended: 5,000 FAILED"]
    assert "Also FAILED: " in body(site.server.messages[0])


def test_asked_mail_over_the_cap_is_folded_and_not_dropped(site):
    site.configure("daily_cap = 1\n")
    ready_to_take(site)
    for row in (ended(1), ended(2)):
        site.queue(row)
        assert not site.mailprog(row)
        site.load(sacct(row))
        site.send()
    assert [subject[:11] for subject in site.server.subjects] == ["Job 1 (trai", "1 job ended"]


def test_a_user_can_opt_out_and_in(site):
    site.configure('summaries = "all"\n')
    for number, options in enumerate(([], ["--undo"]), 1):
        site("mail", "opt-out", "u1", *options)
        site.load(sacct(ended(number)))
        site.send()
    assert [subject[:5] for subject in site.server.subjects] == ["Job 2"]


@pytest.mark.parametrize(
    "name",
    ["x\nBcc: a@example.net", "=?utf-8?q?=0D=0ABcc:_a@b?=", "<img src=x>é\u202e", "\n.\nQUIT"],
)
def test_no_job_name_adds_a_header_or_markup(site, name):
    site.configure('summaries = "all"\n')
    site.load(sacct(ended(JobName=name)), BUSY)
    site.send()
    (message,) = site.server.messages
    assert site.server.mails[0][0] == ["u1@example.org"]
    headers = "to content-type mime-version from subject date message-id auto-submitted"
    assert [key.lower() for key in message] == headers.split()
    assert message["Subject"].isprintable()
    assert name.split()[0][:9] in message["Subject"]
    assert not any(tag in body(message, "html") for tag in ("<img", "<script", "<svg", "http"))
