import sqlite3
from contextlib import closing

import pytest

from tests.records import at, events, job, marks, sacct

HOUR = 60
WEEK = 168 * HOUR
# The week that starts eight hours before minute 0.
THIS_WEEK = "report", "--period=week", "-S", "2026-03-02"
MONDAY = -8 * HOUR


def mean(job_id, start, end, util, gpus=(0,)):
    rows = (f"{at(end)},{at(end) - at(start)},{job_id},n1,{gpu},{util}\n" for gpu in gpus)
    return "time,seconds,job_id,node,gpu,gpu_util\n" + "".join(rows)


def fleet(gpus):
    return events(("", -20 * WEEK, None, "", f"gres/gpu={gpus}"))


def configure(gpueff, text):
    gpueff.config.write_text(gpueff.config.read_text().partition("\n#")[0] + "\n#\n" + text)


@pytest.mark.parametrize(
    ("gpus", "util", "wait", "verdict"),
    [
        (12, 90, 120, "expand"),
        (12, 90, 1, "keep as it is"),
        (12, 30, 120, "fix the jobs before buying"),
        (40, 90, 120, "fragmentation or policy"),
        (40, 30, 1, "consolidate"),
        (12, None, 120, "too little data"),
        (40, 90, None, "too little data"),
        (None, 90, 120, "too little data"),
    ],
)
def test_verdicts(gpueff, gpus, util, wait, verdict):
    eligible = {"Eligible": at(-wait)} if wait else {}
    rows = [job(n, end=160 * HOUR, **eligible) for n in range(1, 11)]
    seen = [mean(n, 0, 160 * HOUR, util) for n in range(1, 11) if util]
    gpueff.load(sacct(*rows), *seen, *[fleet(gpus)] * bool(gpus))
    assert [pool["verdict"] for pool in gpueff.json(*THIS_WEEK)["pools"].values()] == [verdict]


def test_waits_run_from_eligible_and_a_limit_is_not_demand(gpueff):
    rows = [job(n, Submit=at(-400), Eligible=at(-n), Reason="None") for n in range(1, 11)]
    rows.append(job(11, gpus=8, Submit=at(-400), Eligible=at(-300), Reason="QOSMaxGRESPerUser"))
    gpueff.load(sacct(*rows))
    demand = gpueff.json(*THIS_WEEK)["demand"]
    assert demand["wait_seconds"] == {"count": 10, "p50": 300, "p90": 540, "p99": 600}
    assert (list(demand["by_size"]), demand["wait_seconds_on_limits"]["p50"]) == (["1"], 18000)
    points = demand["over_time"]["points"][7:9]
    assert [(p["held"], p["waiting"]) for p in points] == [(0, pytest.approx(55 / 60)), (18, 0)]


def test_the_waterfall_adds_up(demo):
    view = demo.json(*demo.week)
    level = view["capacity"]["hours"]["installed"]
    for step in view["waterfall"]:
        if step["offset"]:
            level -= step["hours"]
        else:
            assert step["hours"] == pytest.approx(level), step
    assert (step["key"], step["hours"]) == ("kept", view["hours"]["kept"])
    assert sum(p["held"] for p in view["demand"]["over_time"]["points"]) == pytest.approx(
        view["hours"]["allocated"]
    )
    headroom = [action["headroom_hours"] for action in view["actions"]]
    assert (len(headroom), headroom) == (5, sorted(headroom, reverse=True))


def test_accounts_roll_up_and_have_their_own_report(demo):
    view = demo.json(*demo.week)
    tree = {row["account"]: row["hours"]["allocated"] for row in view["account_tree"]}
    assert tree["computing"] == pytest.approx(tree["vision"] + tree["language"])
    own = demo.json(*demo.week, "-A", "computing")
    assert (own["hours"]["allocated"], own["base"]) == (tree["computing"], "allocated")
    assert set(own["by_account"]) == {"vision", "language"}
    assert own["previous"]["hours"]["allocated"] < view["previous"]["hours"]["allocated"]


def test_a_users_report_names_nobody_else(demo):
    text = demo(*demo.week, "-u", "user04", "--format=json").stdout
    assert "user04" in text
    assert "user0" not in text.replace("user04", "")


@pytest.mark.parametrize("output_format", ["text", "html", "markdown", "json", "csv", "prometheus"])
def test_an_anonymous_report_has_no_name(demo, output_format):
    text = demo(*demo.week, "--anonymize", "--format", output_format).stdout
    text = text.replace("revisions", "")
    named = demo.json(*demo.week)
    names = {
        *named["by_user"],
        *named["by_account"],
        "science",
        "pretrain",
        "finetune",
        "gpu0",
        "gpu1",
    }
    assert [name for name in names if name in text] == []
    hidden = demo.json(*demo.week, "--anonymize")
    assert hidden["hours"] == named["hours"]
    assert hidden["largest_losses"][0]["job_id"].startswith("job-")


def test_the_node_that_failed_is_found_among_a_jobs_nodes(gpueff):
    rows = (
        job(1, "NODE_FAIL", gpus=8, NodeList="n[1-2]"),
        job(2, "NODE_FAIL", end=9, NodeList="n[3-4]"),
    )
    gpueff.load(sacct(*rows), events(("n2", 60, 90, "DOWN*", "gres/gpu=4")))
    nodes = gpueff.json(*THIS_WEEK)["failing_nodes"]
    assert [(n["node"], n["hours"]["lost_held"]) for n in nodes] == [("n2", 8), ("(unknown)", 0.15)]


@pytest.mark.parametrize(("slow", "found"), [(40, 1), (85, 0), (0, 0)])
def test_one_lagging_gpu(gpueff, slow, found):
    gpueff.load(sacct(job(gpus=4)), mean(1, 0, 60, 90, range(3)), mean(1, 0, 60, slow, [3]))
    assert gpueff.json(*THIS_WEEK)["execution"]["lagging_attempts"] == found


def two_weeks(gpueff):
    rows = [
        job(n, start=MONDAY - back, end=MONDAY - back + 100 * HOUR, AllocTRES=f"gres/gpu:{model}=1")
        for n, back, model in ((1, WEEK, "a100"), (2, 0, "h100"))
    ]
    seen = (
        mean(n, MONDAY - back, MONDAY - back + 100 * HOUR, u)
        for n, back, u in ((1, WEEK, 50), (2, 0, 80))
    )
    gpueff.load(sacct(*rows), *seen)


def test_money_and_weights_need_a_figure_for_every_model(gpueff):
    two_weeks(gpueff)
    configure(gpueff, "[rates]\na100 = 1\n")
    view = gpueff.json(*THIS_WEEK)
    assert view["money"]["cost"] is None
    assert any("[rates]" in note for note in view["notes"])
    configure(gpueff, '[rates]\n"*" = 2\n[weights]\na100 = 1\nH100 = 3\n')
    view = gpueff.json(*THIS_WEEK)
    assert (view["money"]["cost"], view["money"]["cost_per_kept_hour"]) == (200, 2.5)
    assert [week["weighted_hours"]["allocated"] for week in view["trend"]] == [100, 300]
    assert view["change"]["effective"] == pytest.approx(0.3)
    configure(gpueff, '[weights]\n"*" = 5\n')
    assert [w["weighted_hours"]["allocated"] for w in gpueff.json(*THIS_WEEK)["trend"]] == [
        500,
        500,
    ]


def test_a_later_report_says_once_what_late_data_changed(gpueff):
    last_week = "report", "--period=week", "-S", "2026-02-23"
    two_weeks(gpueff)
    gpueff(*last_week, "-o", gpueff.folder / "a.html")
    assert gpueff.json(*THIS_WEEK)["revisions"] == []
    gpueff.load(sacct(job(3, start=MONDAY - 10 * HOUR, end=MONDAY)))
    gpueff(*THIS_WEEK, "-o", gpueff.folder / "b.md")
    assert "allocated from 100.0 to 110.0" in (gpueff.folder / "b.md").read_text()
    assert gpueff.json(*THIS_WEEK)["revisions"] == []
    (archived,) = gpueff.folder.glob("gpueff.db.reports/*.html")
    assert archived.read_text().strip() == (gpueff.folder / "a.html").read_text().strip()


@pytest.mark.parametrize(
    "late",
    [
        marks(checkpoint=MONDAY - HOUR),
        sacct(job(1, "FAILED", MONDAY - 2 * WEEK, 5 * WEEK)),
        events(("n9", MONDAY - WEEK, None, "DOWN", "gres/gpu=1")),
        mean(1, MONDAY - 9, MONDAY, 0),
    ],
    ids=["a checkpoint", "a failure", "an outage", "a reading"],
)
def test_cached_weeks_never_differ_from_the_ledger(gpueff, late):
    long = sacct(job(1, "RUNNING", MONDAY - 2 * WEEK, WEEK))
    gpueff.load(long, mean(1, MONDAY - 2 * WEEK, WEEK, 50), fleet(4))
    gpueff.load(sacct(job(1, "RUNNING", MONDAY - 2 * WEEK, WEEK + 1)))
    before = gpueff.json(*THIS_WEEK)["trend"]
    gpueff.load(late)
    cached = gpueff.json(*THIS_WEEK)
    with closing(sqlite3.connect(gpueff.db)) as db, db:
        assert db.execute("DELETE FROM week_cache").rowcount
    assert cached == gpueff.json(*THIS_WEEK)
    assert cached["trend"][:-1] != before[:-1]


@pytest.mark.parametrize(
    ("period", "since", "until", "before"),
    [
        ("day", "2026-03-29T00:00:00+01:00", "2026-03-30T00:00:00+02:00", "2026-03-28"),
        ("month", "2026-03-01T00:00:00+01:00", "2026-04-01T00:00:00+02:00", "2026-02-01"),
    ],
)
def test_periods_follow_the_calendar(gpueff, period, since, until, before):
    gpueff.load(sacct(job(start=-9 * WEEK, end=9 * WEEK)))
    view = gpueff.json("report", "--period", period, "-S", "2026-03-29T12:00", "--tz=Europe/Oslo")
    assert (view["since"], view["until"], view["previous"]["since"][:10]) == (since, until, before)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ([fleet(2)], "No job held a whole GPU in this window, so none of the 336.0 schedulable"),
        ([sacct(job(state="FAILED"))], "up to 1.0 of them (100%) may have been lost"),
        ([sacct(job()), mean(1, 0, 30, 80)], "About 80% of the 1.0 allocated GPU-hours"),
        ([sacct(job()), mean(1, 0, 20, 80)], "too little for an effective utilisation"),
    ],
    ids=["empty", "sacct only", "half coverage", "a third"],
)
def test_thin_weeks_read_sensibly_in_every_format(gpueff, files, words):
    gpueff.load(*files)
    for output_format in ("text", "html", "markdown"):
        text = " ".join(gpueff(*THIS_WEEK, "--format", output_format).stdout.split())
        assert words in text
        assert not {"None", "nan", "inf"} & set(text.replace("None is", "").split())
    for output_format in ("csv", "prometheus"):
        assert "allocated" in gpueff(*THIS_WEEK, "--format", output_format).stdout
