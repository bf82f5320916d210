import re

import pytest

from slurm_hooks.demo.pipeline import run_demo
from tests.browser import measured
from tests.mail.server import body
from tests.records import at, job, readings, sacct

WEEK = 7 * 24 * 60


@pytest.fixture
def site(site):
    site.configure(
        'digests = true\nreport_to = ["director@example.org"]\nowners.vision = ["lead2"]\n'
    )
    rows = [
        job(1, end=600, gpus=2, Account="physics", JobName="mine"),
        job(2, end=600, User="u2", Account="vision", JobName="theirs"),
        job(3, start=WEEK, end=WEEK + 600, Account="physics"),
    ]
    seen = readings((0, 600, 100), (0, 600, 0, 1)), readings((WEEK, WEEK + 600, 100), job_id=3)
    site.load(sacct(*rows), *seen)
    return site


def by_recipient(server):
    return {message["To"].partition("@")[0]: message for message in server.messages}


def test_each_reader_gets_their_own_once(site):
    site.send("--week", at(0))
    site.send("--week", at(0))
    mails = by_recipient(site.server)
    assert (len(site.server.mails), set(mails)) == (5, {"u1", "u2", "lead1", "lead2", "director"})
    assert "Up to 10.0 GPU-hours went to GPUs that did no work." in body(mails["u1"])
    assert not any(word in body(mails[to]) for to in ("u1", "lead1") for word in ("theirs", "u2"))
    assert "Up to" not in body(mails["u2"])
    (attachment,) = mails["director"].iter_attachments()
    assert "Where the headroom is" in attachment.get_content()


def test_the_next_week_shows_whether_those_advised_improved(site):
    site.send("--week", at(0))
    site.server.mails.clear()
    site.send("--week", at(WEEK))
    mails = by_recipient(site.server)
    assert "50% of your measured hours then, and 0% now" in body(mails["u1"])
    assert "advised: 1 user 50% 100% 1" in body(mails["director"])


def test_old_weeks_are_not_mailed_unasked(site):
    site.configure("digests = true\n")
    site.send()
    assert site.server.mails == []


def test_every_kind_previews_and_fits_a_phone(gpueff):
    run_demo(gpueff.folder, at(0))
    pages = sorted((gpueff.folder / "mail").glob("*.html"))
    assert len(pages) == 7
    for page in pages:
        assert not re.search("<script|<svg|<img|<style|http", page.read_text())
        assert measured(page, "document.documentElement.scrollWidth", 340) == 340, page
    preview = "--db", gpueff.folder / "demo.db", "mail", "preview"
    assert gpueff(*preview, "digest", "user04").stdout.startswith("Subject: Your GPU week")
    assert "multipart/mixed" in gpueff(*preview, "centre", "--format=eml").stdout
    assert "give: summary JOBID" in gpueff(*preview, "summary", status=2).stderr
