"""Captures of three Slurm releases, and files from real sites."""

import json
import sqlite3
from contextlib import closing

import pytest

from slurm_hooks.imports import jobstats
from slurm_hooks.slurm.values import gres_gpus
from tests.records import job, sacct
from tests.support import DATA, Gpueff, public

RELEASES = ("22.05", "24.11", "26.05")


def by_state(report):
    return {
        state: (part["attempts"], round(part["hours"]["allocated"], 2))
        for state, part in report["by_state"].items()
    }


def ledger(gpueff):
    with closing(sqlite3.connect(gpueff.db)) as db:
        return sorted(
            db.execute("""SELECT job_id, raw_id, start_utc, end_utc, state, kind, pool, gpus,
                gpu_model, user, name, allocated, lost_held FROM attempt_hours""")
        )


@pytest.mark.parametrize("release", RELEASES)
def test_the_text_and_json_of_a_release_agree(tmp_path, release):
    text, as_json = Gpueff(tmp_path / "text"), Gpueff(tmp_path / "json")
    text("import", DATA / f"slurm-{release}/sacct-all-fields.txt")
    as_json("import", DATA / f"slurm-{release}/sacct.json")
    assert len(ledger(text)) == 29
    assert ledger(text) == ledger(as_json)
    text("import", DATA / f"slurm-{release}/sacct.json")
    assert ledger(text) == ledger(as_json)


@pytest.mark.parametrize("release", RELEASES)
def test_node_failures(gpueff, release):
    gpueff("import", DATA / f"slurm-{release}/sacct-node-failures.txt")
    assert [a["state"] for a in gpueff.json("2")["attempts"]] == ["NODE_FAIL", "COMPLETED"]
    assert gpueff.json("report")["by_state"]["NODE_FAIL"]["attempts"] == 3


def test_oslo(gpueff):
    gpueff("import", public("oslo-fox.sacct"))
    report = gpueff.json("report")
    assert by_state(report) == {
        "RUNNING": (18, 902.69),
        "COMPLETED": (43, 1.70),
        "TIMEOUT": (3, 25.01),
        "FAILED": (1, 3.94),
    }
    assert round(report["hours"]["lost_held"], 2) == 3.94


def test_helios(gpueff):
    gpueff("import", public("helios-venus.sacct"))
    assert by_state(gpueff.json("report")) == {
        "COMPLETED": (786, 48360.64),
        "CANCELLED": (589, 66816.46),
        "FAILED": (491, 215.23),
        "NODE_FAIL": (1, 2925.48),
    }
    assert "With the hooks installed" in " ".join(gpueff("report").stdout.split())


@pytest.mark.parametrize(
    ("name", "gpus"), [("meta-multiline.sacct", [1024, 256]), ("meta-invalid-utf8.sacct", [8, 1])]
)
def test_meta(gpueff, name, gpus):
    gpueff("import", public(name))
    assert [row[7] for row in ledger(gpueff)] == gpus


def test_metas_gres_strings():
    lines = public("meta-sinfo-gres.txt").read_text().splitlines()[:3]
    cells = [[gres_gpus(cell.strip()) for cell in line.split("|")[1:3]] for line in lines]
    assert cells == [[8, 0], [8, 8], [8, 8]]


@pytest.mark.parametrize("release", ["21.08", "23.02", "23.11"])
def test_mila(gpueff, release):
    path = public(f"mila-{release}.json")
    gpueff("import", path)
    expected = [
        (str(entry["job_id"]), tres["count"])
        for entry in json.loads(path.read_text())["jobs"]
        for tres in entry["tres"]["allocated"]
        if tres["name"] == "gpu"
    ]
    assert sorted((row[1], row[7]) for row in ledger(gpueff)) == sorted(expected)


def test_princetons_payloads():
    lines = public("princeton-js1.sacct").read_text().splitlines()
    first, second = (jobstats.decode(x.split("|")[0]) for x in lines if x.startswith("JS1:"))
    assert {gpu.util for gpu in first.gpus} <= {None}
    assert sorted(gpu.util is None for gpu in second.gpus) == [False, True]


def test_a_log_with_epoch_times(gpueff):
    gpueff.load(sacct(job(Start=1764189075, End=1764194482, ElapsedRaw="")))
    gpueff("import", "--job", 1, public("nvidia-smi-epoch.csv"))
    view = gpueff.json("1")
    assert view["attempts"][0]["seconds_to_ready"] == 180
    assert (view["factors"]["coverage"], view["gpu_memory_total_mib"]) == (1, 24576)


def test_a_log_without_a_header(gpueff):
    gpueff.load(sacct(job(Start="2026-04-25T16:06:07", End="2026-04-25T18:46:43", ElapsedRaw="")))
    columns = "timestamp,utilization.gpu,utilization.memory,memory.used,memory.free,temp,power.draw"
    gpueff("import", "--job", 1, "--columns", columns, public("nvidia-smi-noheader.csv"))
    assert gpueff.json("1")["factors"]["coverage"] == 1
    idle = gpueff.json("report", "-E", "2026-04-25T16:23:30")["hours"]
    later = gpueff.json("report", "-E", "2026-04-25T16:24:00")["hours"]
    assert idle["busy"] * 3600 < 0.2 < later["busy"] * 3600
