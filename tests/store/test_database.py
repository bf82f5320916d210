import sqlite3
from contextlib import closing

import pytest
from sqlite_utils import Database

from tests.records import job, sacct
from tests.support import ROOT


def test_the_views_agree_with_the_report_and_are_documented(example):
    manual = (ROOT / "docs/database.md").read_text()
    with closing(Database(example.db)) as db:
        users = {row["user"]: row for row in db["user_hours"].rows}
        assert sum(row["unused"] for row in db["gpu_use"].rows) == 2
        for view in db.views:
            assert [c for c in (view.name, *view.columns_dict) if f"`{c}`" not in manual] == []
    for user, part in example.json("report")["by_user"].items():
        shared = part["hours"].keys() & users[user].keys()
        assert len(shared) >= 12
        assert {key: users[user][key] for key in shared} == pytest.approx(
            {key: part["hours"][key] for key in shared}
        )


def test_a_view_has_null_for_what_was_not_measured(gpueff):
    gpueff.load(sacct(job()))
    with closing(sqlite3.connect(gpueff.db)) as db:
        assert db.execute("SELECT allocated, kept FROM user_hours").fetchall() == [(1, None)]


def test_others_cannot_read_a_new_database(example):
    assert example.db.stat().st_mode & 0o007 == 0


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("CREATE TABLE other (x)", "not a gpueff database"),
        ("PRAGMA application_id = 0x47505545; PRAGMA user_version = 99", "newer gpueff"),
    ],
)
def test_a_foreign_or_newer_database_is_refused_untouched(gpueff, statements, message):
    with closing(sqlite3.connect(gpueff.db)) as db:
        db.executescript(statements)
    before = gpueff.db.read_bytes()
    assert message in gpueff.load(sacct(job()), status=1).stderr
    assert message in gpueff("report", status=1).stderr
    assert gpueff.db.read_bytes() == before
