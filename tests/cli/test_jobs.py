import csv
import io
from zoneinfo import ZoneInfo

import pytest

from slurm_hooks.cli.when import instant
from slurm_hooks.errors import GpueffError
from slurm_hooks.views.common import iso
from tests.records import T0, job, readings, sacct


def ids(gpueff, *options):
    return [row["job_id"] for row in gpueff.json("jobs", *options)["rows"]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "102 101 103"),
        ("-u u1,u3", "101 103"),
        ("-A physics", "102"),
        ("-r other", ""),
        ("-s TO,pr", "101 103"),
        ("-N n[2-9]", "102"),
        ("--gpu-model H100 --kind service", "103"),
        ("--max-effective 30", "101"),
        ("--min-effective 60", "103"),
        ("--sort lost -n 1", "101"),
        ("--sort kept --reverse", "101 103 102"),
        ("-S 2026-03-02T16:00", ""),
    ],
)
def test_filters_and_order(example, options, expected):
    assert ids(example, *options.split()) == expected.split()


def test_groups_are_clipped_to_the_window(example):
    options = "--by", "account", "-S", "03/02/26-15:00", "--columns", "account,allocated"
    assert example.json("jobs", *options, "--sort", "allocated", "-E", "now")["rows"] == [
        {"account": "physics", "allocated": 6},
        {"account": "vision", "allocated": 6},
    ]


def test_csv_has_the_numbers_unrounded(example):
    text = example("jobs", "--format", "csv", "--columns", "+coverage").stdout
    row = next(csv.DictReader(io.StringIO(text)))
    assert (row["job_id"], row["coverage"]) == ("102", "1.0")
    assert float(row["effective"]) == pytest.approx(23.6 / 48, rel=1e-12)


def test_running_shows_who_is_idle_now(gpueff):
    rows = job(1, "RUNNING"), job(2, "RUNNING", gpus=2), job(3), job(4, "RUNNING")
    stopped = readings((0, 40, 100, 0, 1), (40, 60, 0, 0, 1), job_id=2)
    gpueff.load(sacct(*rows), readings((0, 40, 0), (40, 60, 100)), stopped)
    found = gpueff.json("jobs", "--running")["rows"]
    assert [(r["job_id"], r["idle_gpus_now"]) for r in found] == [("2", 2), ("1", 0), ("4", None)]


@pytest.mark.parametrize(
    ("options", "status"), [("--sort size", 1), ("--by colour", 2), ("-s HAPPY", 2), ("-S soon", 1)]
)
def test_a_bad_option_is_named(example, options, status):
    assert options.split()[1] in example("jobs", *options.split(), status=status).stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("now-2days", "2026-02-28T09:00"),
        ("now-90", "2026-03-02T08:58"),
        ("today", "2026-03-02T00:00"),
        ("noon", "2026-03-02T12:00"),
        ("3:15PM", "2026-03-02T15:15"),
        ("0214", "2026-02-14T00:00"),
        ("12/24-18:00", "2025-12-24T18:00"),
        ("01.05.26", "2026-01-05T00:00"),
        ("2026-02-01T10:00Z", "2026-02-01T11:00"),
        (f"uts{T0}", "2026-03-02T09:00"),
    ],
)
def test_sacct_spellings_of_time(text, expected):
    oslo = ZoneInfo("Europe/Oslo")
    assert iso(instant(text, T0, oslo), oslo)[:16] == expected


@pytest.mark.parametrize("text", ["", "13/45", "now-3x", "25:00", "9" * 30])
def test_a_bad_time_is_refused(text):
    with pytest.raises(GpueffError, match="is not a time"):
        instant(text, T0, None)
