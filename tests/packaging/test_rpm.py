"""The install guide's own commands, on the real packages. The tests follow one another."""

import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import aiosmtpd
import attr
import public
import pytest

from tests.packaging.machine import booted
from tests.support import ROOT, need_programs, wait_until

JOB = "sbatch --wait --parsable --gres=gpu:1 --mail-type=END --wrap 'sleep 2'"


def guides_commands():
    guide = (ROOT / "docs/install.md").read_text()
    steps = guide.partition("## From the packages")[2].partition("\n## ")[0]
    return [textwrap.dedent(block) for block in re.findall(r"(?:^    .*\n)+", steps, re.MULTILINE)]


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    need_programs("rpmbuild")
    given = tmp_path_factory.mktemp("given")
    given.chmod(0o755)
    for number in (1, 2):
        build = ROOT / "packaging/rpm/build.sh", sys.executable, given / str(number)
        subprocess.run([*build, "--define", f"build_number {number}"], check=True)
    for module in (aiosmtpd, attr, public):
        shutil.copytree(Path(module.__file__).parent, given / "smtp" / module.__name__)
    with booted(given) as machine:
        machine.run(
            "systemd-run -E PYTHONPATH=/given/smtp python3 -m aiosmtpd -n -l 127.0.0.1:25 "
            "-c aiosmtpd.handlers.Mailbox /var/mail/box\n"
            # Debian's rpm does not know what dpkg has installed, and keeps its database in ~.
            """printf '#!/bin/sh\\nexec /bin/rpm --force-debian --nodeps "$@"' >/usr/sbin/rpm\n"""
            "chmod 755 /usr/sbin/rpm; cp /given/1/*.rpm ."
        )
        yield machine


def test_the_guide_ends_in_a_clean_doctor_and_a_mailed_summary(machine):
    *_, doctor = (machine.run(block) for block in guides_commands())
    assert not re.search("^(warning|failure)", doctor, re.MULTILINE)
    assert "Slurm's GPUs 0 to 0 are nvidia0" in doctor
    machine.run("sleep 11; systemctl start gpueff-reconcile")
    mail = machine.run("cat /var/mail/box/new/*")
    assert re.search(r"Subject: Job 1 \(wrap\) COMPLETED: kept .*\(7\d%\)", mail), mail
    assert "To: root@example.org" in mail


def test_the_units_verify_and_the_manual_is_there(machine):
    assert machine.run("systemd-analyze verify /usr/lib/systemd/system/gpueff-* 2>&1") == ""
    assert "gpueff-doctor" in machine.run("man gpueff")


def test_an_ordinary_user_reads_no_data_and_gets_their_own_job(machine):
    job = machine.run(f"{JOB} --uid=daemon; systemctl start gpueff-reconcile").strip()
    machine.run("printf '[serve]\\nurl = \"http://127.0.0.1:6830\"\\n' >>/etc/gpueff/config.toml")
    folders = (
        "/var/lib/gpueff /var/lib/gpueff-node /shared/gpueff /shared/gpueff/.mail "
        "/run/gpueff/events"
    )
    assert machine.run("stat -c %U /shared/gpueff/centre") == "gpueff\n"
    assert machine.run(f"for f in {folders}; do ! runuser -u daemon -- ls $f; done") == ""
    listed = machine.run("runuser -u daemon -- gpueff jobs --format csv --columns job_id")
    assert listed.split() == ["job_id", job]


def test_the_plugin_loads_and_the_source_rpm_rebuilds(machine):
    machine.run(
        "rpmbuild --quiet --nodeps --define '_topdir /tmp/top' --rebuild gpueff-*.src.rpm\n"
        "rpm -i top/RPMS/*/gpueff-spank-*.rpm\n"
        "echo 'include /etc/slurm/plugstack.conf.d/*.conf' >>/etc/slurm/plugstack.conf"
    )
    assert "--gpueff-ready" in machine.run("sbatch --help")


def test_an_upgrade_under_a_running_job_keeps_its_readings_and_the_settings(machine):
    job = machine.run("sbatch --parsable --gres=gpu:1 --wrap 'sleep 50'; sleep 4").strip()
    machine.run("rpm -U /given/2/*.noarch.rpm /given/2/*.$(arch).rpm")
    wait_until(lambda: not machine.run("squeue -h"), 90)
    machine.run("sleep 2; systemctl start gpueff-reconcile")
    coverage = machine.run(f"gpueff jobs --format csv --columns job_id,coverage | grep ^{job},")
    assert float(coverage.partition(",")[2]) > 0.8
    assert "/shared/gpueff" in machine.run("cat /etc/gpueff/config.toml")


def test_removal_drains_no_node_and_loses_no_data_or_mail(machine):
    machine.run(f"rpm -e gpueff gpueff-node gpueff-spank; {JOB}; sleep 2")
    assert machine.run("sinfo -h -o %T") == "idle\n"
    assert "Ended" in machine.run("cat /tmp/passed-on")
    machine.run("test -s /var/lib/gpueff/gpueff.db; test ! -e /usr/lib/gpueff")


def test_the_wheel_sets_up_the_same_with_one_command(machine):
    machine.run(
        "rm -r /etc/gpueff/* /etc/slurm/*log.d /var/spool/gpueff || mkdir -p /etc/gpueff\n"
        "mkdir /opt/g; cd /opt/g; for p in /given/1/gpueff-{node,0}*[^c].rpm; do "
        "rpm2archive - <$p | tar -xz; done\n"
        "printf '#!/usr/bin/python3\\nfrom slurm_hooks.cli import main\\nmain()\\n' "
        ">usr/lib/gpueff/gpueff\n"
        "chmod 755 usr/lib/gpueff/gpueff; usr/lib/gpueff/gpueff install-files --system\n"
        "systemd-analyze verify /etc/systemd/system/gpueff-*\n"
        "ls /etc/gpueff/config.toml /etc/slurm/prolog.d/* /usr/local/share/man/man1/gpueff.1"
    )
    assert machine.run("stat -c '%U %a' /var/spool/gpueff") == "gpueff 751\n"
