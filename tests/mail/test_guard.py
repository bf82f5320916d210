import time

import pytest

from slurm_hooks import spool
from slurm_hooks.ledger.facts import Hold, Mark, Readings, Series
from slurm_hooks.ledger.readings import Reading
from tests.mail.mail_site import NOW, ended
from tests.mail.server import body
from tests.records import at, sacct

RULES = '[guard]\nidle_seconds = 1800\ngrace_seconds = 600\ncancel_partitions = ["gpu"]\n'
START = at(NOW - 70)


def running(job_id=1, **cells):
    return ended(job_id, "RUNNING", end=NOW - 1, Partition="gpu", **cells)


def seen(*stretches, raw_id="1", gpu=0, until=0, bus=0):
    """Idle from the start, but for stretches: seconds ago from and to, and utilisation."""
    now = int(time.time())
    readings = [Reading(t, min(t + 60, now - until), 0, bus) for t in range(START, now - until, 60)]
    for since, to, util in stretches:
        before = [r._replace(end=min(r.end, now - since)) for r in readings]
        after = [r._replace(start=max(r.start, now - to)) for r in readings]
        readings = [r for r in before + after if r.start < r.end]
        readings += (
            [] if util is None else [Reading(t, t + 1, util) for t in range(now - since, now - to)]
        )
    hold = Hold("lab", raw_id, "n1", START, gpu, now - until, gpu=str(gpu))
    return [hold, Readings(Series("lab", raw_id, "n1", str(gpu)), readings)]


def ship(site, facts):
    (site.spool / "n1").mkdir(exist_ok=True)
    (site.spool / f"n1/{time.time_ns()}.json.gz").write_bytes(spool.pack(facts))


def start(site, facts, *rows, rules=RULES, suspended=0):
    rows = rows or [running()]
    ship(site, facts)
    site.config.write_text(site.base.partition("[mail]")[0].replace("/bin", "/absent"))
    site("reconcile", status=3)
    site.configure(rules)
    site.load(sacct(*(row | {"State": "RUNNING"} for row in rows)))
    site.queue(*rows, suspended=suspended)
    site.send()


def cancelled(site):
    path = site.folder / "cancelled"
    return path.read_text().splitlines() if path.exists() else []


def actions(site):
    return [line[18:].split("  ")[0] for line in site("mail", "audit").stdout.splitlines()[1:]]


def test_a_warning_then_the_grace_then_the_cancellation(site):
    start(site, seen())
    site.send()
    assert (site.server.subjects, cancelled(site)) == (
        ["Job 1 is holding idle GPUs and may be cancelled"],
        [],
    )
    site.earlier(700)
    site.send()
    site.send()
    assert (cancelled(site), actions(site)) == (["--state=RUNNING 1"], ["warned", "cancelling"])
    assert site.server.subjects[1:] == ["Job 1 was cancelled for idle GPUs"]


@pytest.mark.parametrize(
    ("facts", "cells"),
    [
        (lambda: seen((900, 890, 50)), {}),
        (lambda: seen((4000, 0, 2)), {}),
        (lambda: seen((2000, 1000, None)), {}),
        (lambda: seen((90, 0, None)), {}),
        (lambda: seen(until=400), {}),
        (lambda: seen(bus=30), {}),
        (lambda: seen(), {"gpus": 2}),
        (lambda: seen() + seen((4000, 0, 90), gpu=1), {"gpus": 2}),
        (lambda: seen(), {"State": "SUSPENDED"}),
        (lambda: seen(), {"User": "admin1"}),
        (lambda: seen(), {"JobName": "site-service"}),
    ],
    ids=[
        "worked-lately",
        "light-work",
        "gap",
        "gap-at-end",
        "stale",
        "contradictory",
        "gpu-missing",
        "one-busy",
        "suspended",
        "exempt",
        "service",
    ],
)
def test_it_is_left_alone(site, facts, cells):
    rules = f'{RULES}exempt_users = ["admin*"]\n[[kinds]]\nkind = "service"\nname = "site-*"\n'
    start(site, facts(), running(**cells), rules=rules)
    assert (actions(site), site.server.mails) == ([], [])


def test_suspended_time_is_not_idle_time(site):
    start(site, seen(), suspended=int(time.time()) - START - 1200)
    assert site.server.mails == []


def test_a_jobs_own_word_exempts_nothing(site):
    said = [
        Mark("lab", "1", START + 1, *mark)
        for mark in (["service"], ["service", "option"], ["mail", "no"])
    ]
    site("mail", "opt-out", "u1")
    start(site, seen() + said)
    assert actions(site) == ["warned"]


@pytest.mark.parametrize(
    ("rules", "log"),
    [(RULES.replace('"gpu"', '"debug"'), []), (RULES + "dry_run = true\n", ["would cancel"])],
)
def test_cancelling_is_opt_in_and_has_a_dry_run(site, rules, log):
    start(site, seen(), rules=rules)
    site.earlier(700)
    site.send()
    assert (actions(site), cancelled(site)) == (["warned", *log], [])
    assert "cancelled" not in body(site.server.messages[0])


def test_a_warning_that_was_not_delivered_starts_no_grace(site):
    start(site, seen((900, 890, 50)))
    site.server.answers["u1@example.org"] = "450 later"
    site.configure(RULES.replace("1800", "60"))
    site.send(status=3)
    site.earlier(700)
    site.send(status=3)
    assert (actions(site), cancelled(site)) == (["warned"], [])


def test_it_is_checked_again_just_before(site):
    start(site, seen())
    site.earlier(700)
    ship(site, seen((5, 0, 100)))
    site.send()
    assert (actions(site), cancelled(site)) == (["warned", "spared"], [])


@pytest.mark.parametrize(("util", "expected"), [(0, ["--state=RUNNING 1"]), (90, [])])
def test_a_het_job_goes_only_if_every_component_is_idle(site, util, expected):
    rows = running("1+0", JobIDRaw=1), running("1+1", JobIDRaw=2)
    start(site, seen() + seen((60, 0, util), raw_id="2"), *rows)
    site.earlier(700)
    site.send()
    assert cancelled(site) == expected
