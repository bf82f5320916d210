import json
import time

import pytest

from slurm_hooks.config import SlurmConfig
from slurm_hooks.slurm import sacctmgr
from slurm_hooks.slurm.commands import Slurm
from tests.cluster.lab import running


@pytest.fixture(scope="module")
def lab():
    with running(nodes=2, conf="PrologFlags=Alloc") as lab:
        lab.gpueff.spool.chmod(0o751)
        lab.submit("load 50; sleep 3", "-w", "n1", "--gres=gpu:1")
        lab.settle()
        yield lab


def on_node(lab):
    command = lab.folder / "job-bin/gpueff", "doctor", "--node", "--name=n1", "--format=json"
    done = lab.control("on", "n1", *command, check=False)
    return done.returncode, wrong(done.stdout)


def on_admin_host(lab):
    result = lab.gpueff("doctor", "--admin", "--format=json", status=None)
    return result.exit_code, wrong(result.stdout)


def wrong(text):
    found = [item for item in json.loads(text) if item["level"] in ("warning", "failure")]
    assert all(item["remedy"] for item in found)
    return " ".join(item["text"] for item in found)


def test_a_sound_cluster_is_clean(lab):
    assert (on_node(lab), on_admin_host(lab)) == ((0, ""), (0, ""))
    assert "the nodes' clocks agree" in lab.gpueff("doctor", "--admin").stdout


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("prolog.d/00-gpueff-begin.sh", "drains this node"),
        ("epilog.d/00-gpueff-resume.sh", "does not run 00-gpueff-resume.sh"),
        ("nodes/n1/gpus/order", "NVML does not work"),
        ("etc/gres.conf", "cannot be told"),
        ("admin/spool", "spool cannot be written"),
    ],
)
def test_what_is_missing_on_a_node_is_named(lab, path, words):
    (lab.folder / path).rename(lab.folder / "aside")
    try:
        status, text = on_node(lab)
    finally:
        (lab.folder / "aside").rename(lab.folder / path)
    assert (status, words in text) == (2, True), text


def test_a_silent_node_an_open_spool_and_mail_that_cannot_go(lab):
    now = int(time.time())
    row = f"9|lab|COMPLETED|{now - 9000}|{now - 8000}|n[1-2]|gres/gpu=2"
    lab.gpueff.load(f"JobID|Cluster|State|Start|End|NodeList|AllocTRES\n{row}\n")
    lab.gpueff.spool.chmod(0o755)
    with lab.gpueff.config.open("a") as file:
        file.write('[mail]\nsender = "a@b"\ntransport = "sendmail"\nsendmail = "/nonexistent"\n')
    status, text = on_admin_host(lab)
    expected = (
        "heard from n2,",
        "list or write the spool",
        "/nonexistent cannot run",
        "no addresses",
    )
    assert (status, [words for words in expected if words not in text]) == (2, [])


def test_slurms_word_on_rights_and_coordinators(lab):
    slurm = Slurm(SlurmConfig(str(lab.folder / "bin")))
    lab.run("sacctmgr", "-i", "add", "coordinator", "account=research", "names=daemon")
    assert sacctmgr.coordinators(slurm) == {"research": ["daemon"]}
    rights = [sacctmgr.rights(slurm, user) for user in ("daemon", "root", "nobody")]
    assert rights == [(False, ["research"]), (True, []), (False, [])]
