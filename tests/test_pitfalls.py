"""Mistakes that neighbouring tools were reported to make. Those on a node are in tests/node."""

import pytest

from tests.records import job, minutes, readings, sacct, step


@pytest.mark.parametrize(
    ("tres", "gpus"),
    [
        ("cpu=4,gres/gpu:rtx2080=1", 1),
        ("gres/gpu:a100=2,gres/gpu=2", 2),
        ("gres/gpu:a100=1,gres/gpu:v100=2", 3),
        ("gres/gpumem=80G,gres/gpuutil=99,gres/gpu=1", 1),
        ("gres/gpu=2K", 2048),
    ],
)
def test_gpus_are_counted_once_from_alloctres(gpueff, tres, gpus):
    gpueff.load(sacct(job(AllocTRES=tres, AllocGRES="N/A")))
    assert gpueff.json("1")["attempts"][0]["gpus"] == gpus


def test_untracked_gpus_are_not_a_silent_zero(gpueff):
    result = gpueff.load(sacct(job(AllocTRES="cpu=192,mem=800G")))
    assert "AccountingStorageTRES" in result.stderr


def test_slurms_gpuutil_is_a_peak_and_never_activity(gpueff):
    gpueff.load(sacct(job(gpus=4), step("1.0", TRESUsageInTot="gres/gpuutil=360,gres/gpumem=9G")))
    view = gpueff.json("1")
    assert (view["factors"]["activity"], view["peak_gpu_memory_mib"]) == (None, None)


def test_one_task_is_not_taken_for_the_whole_job(gpueff):
    gpueff.load(sacct(job(), step("1.0", NTasks=8, MaxRSS="1900M")))
    assert gpueff.json("1")["memory_efficiency"] == pytest.approx(0.95)


def test_a_node_without_data_lowers_coverage(gpueff):
    rows = job(state="REQUEUED", end=30, gpus=2), job(start=30, gpus=2, NodeList="n[1-2]")
    gpueff.load(sacct(*rows), readings((30, 60, 100)))
    assert [a["factors"]["coverage"] for a in gpueff.json("1")["attempts"]] == [0, 0.5]


def test_an_array_cancelled_before_it_started_holds_nothing(gpueff):
    never = job("900_[1-5]", "CANCELLED by 7", Start="None", NodeList="None assigned")
    gpueff.load(sacct(never, job(2)))
    assert minutes(gpueff.json("report"), "allocated") == (60,)


@pytest.mark.parametrize("util", ["", "N/A", "[Not Supported]", "250", "-1", "nan"])
def test_an_unknown_reading_earns_no_advice(gpueff, util):
    gpueff.load(sacct(job()), readings((0, 60, util)))
    view = gpueff.json("1")
    assert (view["factors"]["coverage"], view["advice"]) == (0, [])
