"""One table, as people keep it."""

import base64
import csv
import gzip
import io
import json

import pytest

from tests.records import at, job, marks, minutes, readings, sacct
from tests.support import Gpueff

TABLE = [
    ["JobID", "User", "State", "Start", "End", "AllocTRES", "JobName"],
    ["7", "u1", "FAILED", "2026-03-25T08:00:00", "2026-03-25T10:00:00", "cpu=2,gres/gpu=2", "a b"],
    ["7.0", "", "FAILED", "2026-03-25T08:00:00", "2026-03-25T10:00:00", "cpu=2,gres/gpu=2", "x"],
    [
        "8_1",
        "u2",
        "CANCELLED by 5",
        "2026-03-25T09:00:00",
        "2026-03-25T10:00:00",
        "gres/gpu=1",
        "c",
    ],
]


def joined(delimiter, end="\n", rows=TABLE):
    return "".join(delimiter.join(row) + end for row in rows)


def as_csv(**dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(TABLE)
    return text.getvalue()


def fixed(width):
    rows = [TABLE[0], ["-" * width] * 7, *TABLE[1:]]
    cut = [[c.rjust(width) if len(c) <= width else c[: width - 1] + "+" for c in r] for r in rows]
    return joined(" ", " \n", cut)


PLAIN = joined("|")
FORMS = {
    "-P": PLAIN,
    "-p": joined("|", "|\n"),
    "a long delimiter": joined("^|^"),
    "tabs": joined("\t"),
    "unquoted commas": joined(","),
    "fixed width": fixed(20),
    "gzip": gzip.compress(PLAIN.encode()),
    "Excel": "\ufeff" + as_csv(),
    "semicolons, all quoted": as_csv(delimiter=";", quoting=csv.QUOTE_ALL),
    "a title and empty rows": "GPU jobs, March\n\n" + joined("|", "\n||||||\n\n"),
    "upper case": joined("|", rows=[[cell.upper() for cell in TABLE[0]], *TABLE[1:]]),
    "two dumps in one": PLAIN + PLAIN,
    "German dates": PLAIN.replace("2026-03-25T", "25.03.2026 ").replace(":00|", "|"),
    "US dates": PLAIN.replace("2026-03-25T", "3/25/2026 "),
    "offsets": PLAIN.replace(":00:00", ":30:00+00:30"),
    "a step that lost its .0": PLAIN.replace("7.0", "7"),
}


def assert_read(gpueff):
    report = gpueff.json("report")
    assert report["since"] == "2026-03-25T08:00:00+00:00"
    found = {user: part["hours"]["allocated"] for user, part in report["by_user"].items()}
    assert (found, list(report["by_state"])) == ({"u1": 4, "u2": 1}, ["FAILED", "CANCELLED"])


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_like_the_clean_one(gpueff, form):
    gpueff.load(FORMS[form])
    assert_read(gpueff)


def test_no_header_with_columns(gpueff):
    assert "--columns" in gpueff.load(joined("|", rows=TABLE[1:]), status=1).stderr
    gpueff.load(joined("|", rows=TABLE[1:]), options=["--columns", ",".join(TABLE[0])])
    assert_read(gpueff)


def test_a_value_that_sacct_cut_short_is_never_misread(gpueff):
    cut = PLAIN.replace("cpu=2,gres/gpu=2", "cpu=2,gres/gpu=1+")
    assert "line 2: sacct cut AllocTRES short" in gpueff.load(cut, status=3).stderr
    assert list(gpueff.json("report")["by_user"]) == ["u2"]


def test_a_missing_column_is_named_with_the_command(gpueff):
    error = gpueff.load(joined("|", rows=[row[:5] for row in TABLE]), status=1).stderr
    assert "no column AllocTRES" in error
    assert "sacct -a -D -P" in error


@pytest.mark.parametrize("name", ["a|b", "two\nlines", 'say "hi', "a|COMPLETED|x\ny"])
@pytest.mark.parametrize("last", [True, False])
def test_a_name_with_delimiters_stays_a_name(gpueff, name, last):
    row = job(JobName=name) if last else job(JobName=name, Submit=at(0))
    gpueff.load(sacct(row, {**row, "JobID": 2, "JobName": "next"}))
    assert [gpueff.json(n)["name"] for n in "12"] == [name, "next"]


def test_dates_that_could_be_either_way_round_need_the_option(gpueff):
    either = PLAIN.replace("2026-03-25T", "03/04/2026 ")
    assert "--dates" in gpueff.load(either, status=1).stderr
    gpueff.load(either, options=["--dates", "dmy"])
    assert gpueff.json("report")["since"].startswith("2026-04-03")


@pytest.mark.parametrize(
    ("start", "end", "elapsed", "hours"),
    [
        ("2026-03-29T01:00:00", "2026-03-29T04:00:00", "", 2),
        ("2026-10-25T01:00:00", "2026-10-25T04:00:00", "", 4),
        ("2026-10-25T01:30:00", "2026-10-25T02:30:00", 7200, 2),
        ("2026-10-25T02:45:00", "2026-10-25T02:15:00", "", 0.5),
    ],
)
def test_local_times_across_a_change_of_the_clocks(gpueff, start, end, elapsed, hours):
    gpueff.load(sacct(job(Start=start, End=end, ElapsedRaw=elapsed)), options=["--tz=Europe/Oslo"])
    assert gpueff.json("1")["hours"]["allocated"] == hours


def test_an_hour_that_happens_twice_is_not_guessed(gpueff):
    row = job(Start="2026-10-25T01:30:00", End="2026-10-25T02:30:00", ElapsedRaw="")
    assert "ambiguous" in gpueff.load(sacct(row), options=["--tz=Europe/Oslo"], status=3).stderr


def test_an_older_dump_never_overwrites_newer_facts(gpueff):
    for row in job(state="RUNNING", end=10), job(state="FAILED"), job(state="RUNNING", end=30):
        gpueff.load(sacct(row))
    view = gpueff.json("1")
    assert (view["state"], minutes(view, "allocated")) == ("FAILED", (60,))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (sacct(job(), job(2, "HAPPY")), "line 3: 'HAPPY' is not a Slurm job state"),
        (sacct(job(), job(2, start=9, end=3)), "line 3: End"),
        (sacct(job()) + "2|u1|FAILED\n", "line 3: 3 cells where the header has 8"),
        (readings((0, 1, "high")), "line 2: gpu_util 'high' is not a number"),
        (readings((0, 1, 5), job_id="7_1"), "line 2: job_id '7_1' is not a number"),
        (marks(done=3), "line 2: mark 'done' is not one of"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_goes_in(gpueff, content, message):
    assert message in gpueff.load(sacct(job()), content, status=3).stderr
    assert gpueff.json("report")["attempts"] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("hello\nworld\n", "found no header"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(PLAIN.encode())[:-12], "gzip file is damaged"),
        ('{"jobs": [{"job_id"', "JSON is damaged"),
        ('{"jobs": ' + "[" * 100_000, "nested"),
        ("JobID|State" + "x" * 5_000_000, "past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_a_bad_file_leaves_the_database_as_it_was(gpueff, content, message):
    assert message in gpueff.load(sacct(job(2)), content, status=1).stderr
    assert not list(gpueff.folder.glob("gpueff.db*"))
    gpueff.load(sacct(job(1)))
    gpueff.load(sacct(job(2)), content, status=1)
    assert gpueff.json("report")["attempts"] == 1


def test_two_clusters_keep_one_id_apart(tmp_path):
    gpueff = Gpueff(tmp_path)
    gpueff.load(sacct(job(Cluster="a"), job(Cluster="b", gpus=2)))
    gpueff.load(readings((0, 60, 50)), options=["-M", "a"])
    assert minutes(gpueff.json("1", "-M", "a"), "allocated", "kept") == (60, 30)
    assert minutes(gpueff.json("1", "-M", "b"), "allocated", "kept") == (120, None)
    assert list(gpueff.json("report", "-M", "b")["by_cluster"]) == ["b"]


def js1(seconds):
    node = {"gpu_utilization": {"0": 50.0}, "gpu_used_memory": {"0": 2**30, "1": 2**31}}
    payload = json.dumps({"total_time": seconds, "gpus": 4, "nodes": {"n1.example.org": node}})
    return "JS1:" + base64.b64encode(gzip.compress(payload.encode())).decode()


def test_a_jobstats_comment_gives_an_estimate_for_the_attempt_that_it_fits(gpueff):
    first = job(state="REQUEUED", start=-20, end=0, gpus=2, AdminComment=js1(3600))
    gpueff.load(sacct(first, job(gpus=2, AdminComment=js1(3600)), job(2, AdminComment="JS1:Short")))
    view = gpueff.json("1")
    assert [minutes(a, "kept", "unobserved") for a in view["attempts"]] == [(None, 40), (30, 60)]
    assert (view["estimated"], view["peak_gpu_memory_mib"]) == (True, 2048)


def smi_log(gpus, used=1000):
    header = "timestamp, index, utilization.gpu [%], memory.used [MiB], memory.total [MiB]\n"
    rows = (f"{at(m)}, {g}, {10 + g} %, {used} MiB, 8000 MiB\n" for m in range(60) for g in gpus)
    return header + "".join(rows)


def test_a_log_of_more_gpus_than_the_job_held_needs_them_named(gpueff):
    assert "--job" in gpueff.load(smi_log([0]), status=1).stderr
    gpueff.load(smi_log([0, 1]), sacct(job()), options=["--job", 1, "--gpu", 1])
    assert gpueff.json("1")["factors"]["activity"] == pytest.approx(0.11)
    other = Gpueff(gpueff.folder / "other")
    result = other.load(smi_log([0, 1]), sacct(job()), options=["--job", 1], status=3)
    assert "more GPUs than the job held" in result.stderr


@pytest.mark.parametrize(("used", "topics"), [(1000, ["idle"]), (7500, [])])
def test_low_compute_is_not_scolded_when_memory_is_full(gpueff, used, topics):
    gpueff.load(sacct(job()), smi_log([0], used), options=["--job", 1])
    assert [item["topic"] for item in gpueff.json("1")["advice"]] == topics
