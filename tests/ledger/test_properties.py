"""Random jobs, readings and marks, through the real importer and store."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slurm_hooks.ledger.hours import BUCKETS
from tests.support import Gpueff

# Ten minutes before a whole hour, so that jobs cross the store's hourly blocks.
T0 = 1_772_438_400 - 600
SPAN = 1500
STATES = ("COMPLETED", "FAILED", "TIMEOUT", "PREEMPTED", "RUNNING")


@st.composite
def centres(draw):
    jobs, readings, marks = [], [], []
    instants = st.integers(T0 - 50, T0 + SPAN)
    for job in range(1, draw(st.integers(1, 3)) + 1):
        edges = sorted(draw(st.sets(st.integers(T0, T0 + SPAN - 1), min_size=2, max_size=4)))
        gpus = draw(st.integers(1, 3))
        name = draw(st.sampled_from(("train", "train", "jupyter")))
        spans = list(zip(edges[::2], edges[1::2], strict=False))
        for start, end in spans:
            state = draw(st.sampled_from(STATES)) if end == spans[-1][1] else "PREEMPTED"
            jobs.append((job, state, start, end, gpus, name))
        utils = st.sampled_from((0, 0, 3, 50, 100))
        reading = st.tuples(
            instants, st.integers(1, 400), st.just(job), st.integers(1, gpus), utils
        )
        readings += draw(st.lists(reading, max_size=12))
        words = st.sampled_from(("ready", "ready", "checkpoint", "checkpoint", "service"))
        marks += draw(st.lists(st.tuples(instants, st.just(job), words), max_size=3))
    return jobs, readings, marks


def files(centre):
    jobs, readings, marks = centre
    return [
        ["JobID|User|State|Start|End|ElapsedRaw|AllocTRES|JobName"]
        + [
            f"{job}|u{job}|{state}|{start}|{'Unknown' if state == 'RUNNING' else end}|"
            f"{end - start}|gres/gpu={gpus}|{name}"
            for job, state, start, end, gpus, name in jobs
        ],
        ["time,seconds,job_id,gpu,gpu_util,node"]
        + [",".join(map(str, r)) + ",n" for r in readings],
        ["time,job_id,mark"] + [",".join(map(str, mark)) for mark in marks],
    ]


def report(gpueff, since=T0, until=T0 + SPAN):
    return gpueff.json("report", "-S", since, "-E", until)


def loaded(folder, centre):
    gpueff = Gpueff(Path(folder))
    gpueff.load(*("\n".join(lines) for lines in files(centre)))
    return gpueff


def assert_sums(hours):
    assert all((hours[bucket] or 0) >= 0 for bucket in BUCKETS)
    assert sum(hours[bucket] or 0 for bucket in BUCKETS) == pytest.approx(hours["allocated"])


@given(centres())
def test_the_buckets_sum_to_the_allocation(centre):
    with tempfile.TemporaryDirectory() as folder:
        gpueff = loaded(folder, centre)
        whole, job = report(gpueff), gpueff.json("1")
    allocated = sum((end - start) * gpus for _, _, start, end, gpus, _ in centre[0])
    assert whole["hours"]["allocated"] * 3600 == pytest.approx(allocated)
    for view in (whole, job, *job["attempts"], *whole["by_user"].values()):
        assert_sums(view["hours"])


@given(centres(), st.integers(T0 + 1, T0 + SPAN - 1))
def test_adjacent_windows_add_up(centre, edge):
    with tempfile.TemporaryDirectory() as folder:
        gpueff = loaded(folder, centre)
        whole, parts = report(gpueff), (report(gpueff, until=edge), report(gpueff, since=edge))
    for key, value in whole["hours"].items():
        assert sum(part["hours"][key] or 0 for part in parts) == pytest.approx(value or 0), key
    for part in parts:
        assert_sums(part["hours"])


@given(centres(), st.randoms(use_true_random=False))
def test_order_and_repetition_change_nothing(centre, random):
    pieces = []
    for header, *rows in files(centre):
        rows += random.sample(rows, len(rows) // 2)
        random.shuffle(rows)
        pieces += ["\n".join([header, *rows[start::2]]) for start in (0, 1)]
    random.shuffle(pieces)
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        shuffled = Gpueff(Path(second))
        for piece in pieces:
            shuffled.load(piece)
        assert report(shuffled) == report(loaded(first, centre))


@given(centres())
def test_busy_time_is_that_of_a_count_second_by_second(centre):
    jobs, readings, _ = centre
    observed = busy = 0
    for job, _, start, end, gpus, _ in jobs:
        for gpu in range(1, gpus + 1):
            own = [r for r in readings if r[2:4] == (job, gpu)]
            for second in range(start, end):
                over = [(-r[1], r[0], r[4]) for r in own if r[0] - r[1] <= second < r[0]]
                observed += bool(over)
                busy += max(over)[2] / 100 if over else 0
    with tempfile.TemporaryDirectory() as folder:
        hours = report(loaded(folder, centre))["hours"]
    assert (hours["allocated"] - hours["unobserved"]) * 3600 == pytest.approx(observed, abs=1e-6)
    assert (hours["busy"] or 0) * 3600 == pytest.approx(busy, abs=1e-6)
