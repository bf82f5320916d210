"""Capacity from sacctmgr's files and sacct rows alone."""

import pytest

from slurm_hooks.ledger.free import FreeNode, free_gpus
from tests.records import at, events, job, reservations, sacct

HOUR = 60
DAY = 24 * HOUR
NODE = "cpu=16,gres/gpu:a100=4,gres/gpu=4"
FLEET = ("", -DAY, None, "", "gres/gpu:a100=8,gres/gpu:h100=4,gres/gpu=12")


def report(gpueff, *options, hours=100):
    return gpueff.json("report", "-S", at(0), "-E", at(hours * HOUR), *options)


def fleet_hours(gpueff, *files, keys):
    gpueff.load(*files)
    hours = report(gpueff)["capacity"]["hours"]
    return [round(hours[key], 6) for key in keys.split()]


def test_a_month_with_nodes_down_and_drained(gpueff):
    # 256 GPUs for 720 hours is 184,320. Eight nodes are down for 150 hours, and five drain for 100,
    # while a job goes on holding one of them for the first 35.
    node = "gres/gpu=8"
    outages = [(f"n{n}", 100 * HOUR, 250 * HOUR, "DOWN*", node) for n in range(8)]
    outages += [(f"n{n}", 400 * HOUR, 500 * HOUR, "DRAIN", node) for n in range(8, 13)]
    rows = (
        job(1, start=-DAY, end=31 * DAY, gpus=152, NodeList="n[13-31]"),
        job(2, start=300 * HOUR, end=435 * HOUR, gpus=8, NodeList="n8"),
        job(3, "FAILED", start=300 * HOUR, end=713.75 * HOUR, gpus=64, NodeList="n[0-7]"),
    )
    gpueff.load(sacct(*rows), events(("", -DAY, None, "", "gres/gpu=256"), *outages))
    view = report(gpueff, hours=720)
    assert (view["hours"]["allocated"], view["capacity_hours"]) == (137_000, 171_000)
    assert (view["base"], round(view["factors"]["allocation"], 3)) == ("schedulable", 0.801)
    assert "80.1% of the 171,000 schedulable GPU-hours" in view["headline"]
    assert report(gpueff, "--base=installed", hours=720)["capacity_hours"] == 184_320


def test_nodes_that_are_added_count_from_then_by_model(gpueff):
    before = ("", -DAY, 40 * HOUR, "", NODE)
    gpueff.load(events(before, ("", 40 * HOUR, *FLEET[2:])))
    by_model = report(gpueff)["capacity"]["by_model"]
    assert {m: hours["installed"] for m, hours in by_model.items()} == {"a100": 640, "h100": 240}


def test_overlapping_outages_count_once(gpueff):
    both = events(
        FLEET, ("n1", 0, 30 * HOUR, "DRAIN", NODE), ("n1", 20 * HOUR, 40 * HOUR, "DOWN", NODE)
    )
    maintenance = reservations(("m", 35 * HOUR, 50 * HOUR, "MAINT", "n1"))
    keys = "drained down maintenance schedulable"
    assert fleet_hours(gpueff, both, maintenance, keys=keys) == [80, 60, 60, 1000]


def test_a_powered_down_node_is_schedulable(gpueff):
    asleep = events(FLEET, ("n1", 0, None, "IDLE~", NODE), ("n2", 0, None, "POWERED_DOWN", NODE))
    assert fleet_hours(gpueff, asleep, keys="schedulable") == [1200]


def test_an_older_file_does_not_reopen_an_outage(gpueff):
    closed, still_open = (events(FLEET, ("n1", 0, end, "DOWN", NODE)) for end in (HOUR, None))
    assert fleet_hours(gpueff, still_open, closed, still_open, keys="down") == [4]


def test_idle_hours_ahead_of_maintenance_are_their_own_share(gpueff):
    known = events(FLEET, ("n1", -9, -8, "DOWN", NODE))
    rows = (
        job(1, end=50 * HOUR, gpus=4, NodeList="n1"),
        job(2, start=54 * HOUR, end=56 * HOUR, NodeList="n1"),
    )
    maintenance = reservations(("m", 60 * HOUR, 70 * HOUR, "MAINT,SPEC_NODES", "n1"))
    # One GPU is free from hour 56, and three from hour 50.
    found = fleet_hours(
        gpueff, known, sacct(*rows), maintenance, keys="before_maintenance maintenance"
    )
    assert found == [4 + 30, 40]


def test_a_node_of_unknown_size_under_maintenance_is_pointed_out(gpueff):
    gpueff.load(events(FLEET), reservations(("m", 0, HOUR, "MAINT", "n[1-2]")))
    assert any("2 nodes under maintenance" in note for note in report(gpueff)["notes"])


def test_reservations_and_what_the_site_sets_aside(gpueff):
    with gpueff.config.open("a") as file:
        file.write('[set_aside]\nnodes = "n2"\n')
    known = events(FLEET, *((node, 1, 1, "DOWN", NODE) for node in ("n1", "n2")))
    rows = job(1, end=5 * HOUR, gpus=2, NodeList="n1"), job(2, end=10 * HOUR, NodeList="n2")
    course = reservations(("course", 0, 10 * HOUR, "SPEC_NODES", "n1"))
    found = fleet_hours(gpueff, known, sacct(*rows), course, keys="reserved schedulable tenant")
    assert found == [30, 1200, 1200 - 390]


def test_a_gpu_held_by_shared_slots_leaves_whole_gpu_capacity(gpueff):
    rows = [job(n, end=n * HOUR, AllocTRES="gres/shard=2", NodeList="n1") for n in (3, 5)]
    assert fleet_hours(gpueff, events(FLEET), sacct(*rows), keys="shared schedulable") == [5, 1195]


@pytest.mark.parametrize(
    ("fleet", "gpus", "why"),
    [(("", HOUR, *FLEET[2:]), 1, "does not cover"), (FLEET, 13, "held more")],
)
def test_a_capacity_that_is_not_known_is_not_stated(gpueff, fleet, gpus, why):
    gpueff.load(events(fleet), sacct(job(end=100 * HOUR, gpus=gpus)))
    view = report(gpueff)
    assert (view["base"], view["factors"]["allocation"]) == ("allocated", None)
    assert why in view["notes"][0]


def test_a_real_transcript_with_a_bar_in_its_reason(gpueff):
    gpueff.load(
        "Cluster|NodeName|TimeStart|TimeEnd|State|StateRaw|Reason|User|TRES\n"
        "lab||2026-03-01T17:01:07|Unknown||0|Cluster Registered TRES||gres/gpu=16,mem=62.50G\n"
        "lab|n3|2026-03-01T17:01:08|Unknown|DRAIN|514|gpu xid|79|root(0)|cpu=16,gres/gpu=4\n"
    )
    assert report(gpueff)["capacity_hours"] == 1200


def test_events_without_their_sizes_name_the_command(gpueff):
    error = gpueff.load("Cluster|NodeName|TimeStart|TimeEnd|State|Reason\n", status=1).stderr
    assert "no column TRES; export with: sacctmgr -P show event" in error


def test_fragmentation_and_stranded_gpus():
    roomy = 64, 10**6
    nodes = [FreeNode(8, 8, *roomy)] * 5 + [FreeNode(8, 3, *roomy), FreeNode(8, 4, 0, 10**6)]
    nodes.append(FreeNode(8, 2, 9, 1500))
    assert free_gpus(nodes) == (49, 5, 44, 42, 40, 40, 32, 0)
