import shutil
import subprocess

import pytest

from tests.cluster.lab import IS_NEWER, NEWER_SLURM, running
from tests.support import GPUEFF, need_programs


@pytest.fixture(scope="module")
def lab():
    need_programs("make", "gcc")

    def build(folder):
        subprocess.run([GPUEFF, "install-files", "--plugin", folder / "spank"], check=True)
        if IS_NEWER:
            shutil.copytree(NEWER_SLURM / "usr/include/slurm", folder / "spank/slurm")
        subprocess.run(["make", "-C", folder / "spank", "CFLAGS=-Werror -I."], check=True)
        (folder / "etc").mkdir()
        (folder / "etc/plugstack.conf").write_text(f"optional {folder}/spank/gpueff.so\n")

    with running(nodes=1, conf="PrologFlags=Alloc", before=build) as lab:
        yield lab


def test_sbatch_passes_every_option_on(lab):
    script = "load 90; sleep 1; echo 'epoch 1 a,b'; sleep 2; echo 12345 >state.bin; sleep 6; exit 1"
    options = "--gpueff-ready=epoch \\d a,b", "--gpueff-checkpoint=state.*", "--gpueff-mail=no"
    job = lab.submit(script, "--gres=gpu:1", *options)
    lab.settle()
    view = lab.gpueff.json(job)
    (attempt,) = view["attempts"]
    assert (attempt["ready_source"], attempt["checkpoint_source"]) in {
        ("option", "option"),
        ("first checkpoint", "option"),
    }
    assert view["mail"] == "no"


@pytest.mark.parametrize("command", ["srun", "salloc"])
def test_the_other_commands_have_the_options_and_the_mark_file(lab, command):
    step = ["srun"] * (command == "salloc")
    script = 'sleep 2; echo ready >>"$GPUEFF_MARKS"; echo "$SLURM_JOB_ID"'
    job = lab.run(
        command, "--gres=gpu:1", "--gpueff-kind=service", *step, "sh", "-c", script
    ).strip()
    lab.settle()
    (attempt,) = lab.gpueff.json(job)["attempts"]
    assert (attempt["kind"], attempt["kind_source"]) == ("service", "option")
    assert attempt["ready_source"] == "mark"


def test_a_comment_does_the_same(lab):
    comment = "--comment=for the paper gpueff-ready='now serving' gpueff-kind=service"
    job = lab.submit("sleep 1; echo now serving; sleep 6", "--gres=gpu:1", comment)
    lab.settle()
    (attempt,) = lab.gpueff.json(job)["attempts"]
    assert (attempt["kind"], attempt["ready_source"]) == ("service", "option")
