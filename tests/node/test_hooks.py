import subprocess
import time

import pytest

from tests.support import ROOT, need_programs, wait_until

NAMES = ("begin", "end", "resume")


def test_the_hooks_are_posix_sh():
    need_programs("shellcheck")
    hooks = [*ROOT.glob("*log.d/*"), *ROOT.glob("tests/**/*.sh"), ROOT / ".ci/run"]
    hooks += [
        ROOT / "packaging" / name
        for name in ("rpm/build.sh", "rpm/gpueff", "mailprog/gpueff-mailprog")
    ]
    done = subprocess.run(["shellcheck", "-S", "warning", *hooks], capture_output=True, text=True)
    assert done.stdout == ""
    assert all(path.stat().st_mode & 0o111 for path in hooks)


@pytest.mark.parametrize("name", NAMES)
def test_a_job_without_gpus_leaves_nothing(node, name):
    node.hook(name, 1, gpus="")
    assert not node.run.exists()


@pytest.mark.parametrize("name", NAMES)
def test_without_a_sampler_a_hook_returns_at_once(node, name):
    assert node.hook(name, 1) < 1


@pytest.mark.parametrize("name", NAMES)
def test_a_folder_that_cannot_be_made_fails_nothing(node, name):
    assert node.hook(name, 1, GPUEFF_RUN_DIR="/dev/null/run") < 1


@pytest.mark.parametrize("hook", sorted(ROOT.glob("*log.d/*")), ids=lambda path: path.name)
def test_a_disk_that_takes_no_byte_fails_nothing(tmp_path, hook):
    script = "ulimit -f 0\n" + hook.read_text().replace("gpueff=gpueff", "gpueff=/nonexistent")
    environment = {"GPUEFF_RUN_DIR": str(tmp_path), "SLURM_JOB_GPUS": "0", "SLURM_JOB_ID": "1"}
    assert subprocess.run(["/bin/sh", "-c", script], env=environment, timeout=5).returncode == 0


def test_the_epilog_waits_under_three_seconds_for_a_sampler_that_never_lets_go(node):
    node.hook("begin", 1)
    (node.run / "attached").touch()
    assert 2.5 < node.hook("end", 1) < 3.5


def test_the_epilog_returns_with_nvml_released_though_the_driver_hangs(node):
    node.start()
    node.hook("begin", 1, "0,1")
    wait_until(node.is_attached)
    time.sleep(1)
    node.fault(0, "hang")
    assert node.hook("end", 1, "0,1") < 3.5
    assert not node.is_attached()


def test_only_the_jobs_user_can_write_its_marks(node):
    node.hook("begin", 1)
    assert (node.run / "marks/1").stat().st_mode & 0o777 == 0o600
    assert (node.run / "marks").stat().st_mode & 0o777 == 0o755
    assert (node.run / "events").stat().st_mode & 0o777 == 0o700
