import time

import pytest

from tests.cluster.lab import running


@pytest.mark.parametrize("newer", [False, True], ids=["22.05", "24.11"])
def test_a_drain_and_reservations_show_up_in_capacity(newer):
    with running(nodes=4, newer=newer) as lab:
        job = lab.submit("sleep 99", "-w", "n1", "--gres=gpu:1")
        greedy = lab.submit("sleep 99", "-w", "n4", "-c16")
        lab.wait_for(job, "RUNNING")
        lab.wait_for(greedy, "RUNNING")
        lab.run("scontrol", "update", "node=n1", "state=drain", "reason=fan|broken")
        reserve = "scontrol", "create", "reservation", "starttime=now", "duration=9"
        lab.run(*reserve, "nodes=n2", "flags=maint", "users=root")
        lab.run(*reserve, "nodes=n3", "accounts=research")
        lab.submit("true", "-N4", "--gres=gpu:2")
        time.sleep(2)
        since = int(time.time())
        for _ in range(2):
            lab.gpueff("reconcile")
            time.sleep(6)
        lab.gpueff("reconcile")
        view = lab.gpueff.json("report", "-S", since, "-E", since + 10)
    seconds = {key: round(hours * 3600) for key, hours in view["capacity"]["hours"].items()}
    assert [seconds[key] for key in ("installed", "drained", "maintenance")] == [160, 30, 40]
    assert (view["base"], view["factors"]["allocation"]) == ("schedulable", pytest.approx(1 / 9))
    assert view["capacity"]["reservations"]["research"]["idle_hours"] * 3600 == pytest.approx(40)
    assert view["capacity"]["free"]["a100"]["stranded"] == 1
    assert {reason["waits_for"] for reason in view["demand"]["reasons"].values()} == {"hardware"}
