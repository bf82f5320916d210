"""A one-host Slurm centre with no gpueff, booted under systemd in a container.

Its root is an overlay of this machine's, in memory, and its only network is loopback.
"""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support import build_stand_in, need, need_programs, wait_until

_BOOT = """set -e
mount -t tmpfs none "$0"; mkdir "$0/upper" "$0/work" "$0/root"
mount -t overlay none -o "lowerdir=/,upperdir=$0/upper,workdir=$0/work" "$0/root"
mount -t tmpfs none /run
exec systemd-nspawn -q --register=no --keep-unit --private-network --hostname=centre \\
    --resolv-conf=off --link-journal=no --console=passive -D "$0/root" --bind-ro="$1:/given" \\
    -b systemd.unit=basic.target
"""
_SET_UP = r"""
eventually() { timeout 25 sh -c "until $1; do sleep 0.5; done" || { journalctl -n 30; false; }; }
hostname centre; echo '127.0.0.1 localhost centre' >/etc/hosts; ip addr add 127.0.0.2/8 dev lo
cp /given/libnvidia-ml.so.1 /usr/lib/; ldconfig
mkdir -p /gpus /shared /var/mail/in; echo 0 >/gpus/order; echo "1 75 9000" >/gpus/0
systemctl set-environment STAND_IN_GPUS=/gpus
mknod -m 666 /dev/nvidia0 c 1 3
printf '#!/bin/sh\necho "$@" >>/tmp/passed-on\n' >/bin/mail; chmod 755 /bin/mail
cd /etc/slurm
printf '%s\n' DbdHost=localhost SlurmUser=slurm StorageType=accounting_storage/mysql \
    StorageUser=slurm StoragePass=test PidFile=/run/slurmdbd.pid >slurmdbd.conf
chown slurm slurmdbd.conf; chmod 600 slurmdbd.conf
printf '%s\n' ClusterName=centre SlurmctldHost=centre SlurmUser=slurm MpiDefault=none \
    StateSaveLocation=/var/lib/slurm/slurmctld SlurmdSpoolDir=/var/lib/slurm/slurmd \
    ProctrackType=proctrack/linuxproc TaskPlugin=task/none SelectType=select/cons_tres \
    SlurmdParameters=config_overrides GresTypes=gpu ReturnToService=2 \
    AccountingStorageType=accounting_storage/slurmdbd \
    'NodeName=centre CPUs=2 Gres=gpu:1' 'PartitionName=gpu Nodes=ALL Default=YES' >slurm.conf
echo 'Name=gpu File=/dev/nvidia0' >gres.conf; echo CgroupPlugin=cgroup/v1 >cgroup.conf
systemctl start munge mariadb
mariadb -e "GRANT ALL ON slurm_acct_db.* TO slurm@localhost IDENTIFIED BY 'test'"
systemctl start slurmdbd; eventually 'sacctmgr -n show cluster'
systemctl start slurmctld slurmd; eventually 'sinfo -h -o %T | grep -qx idle'
"""


class Machine:
    def __init__(self, container):
        self._container = container

    def run(self, script, check=True):
        children = Path(f"/proc/{self._container}/task/{self._container}/children").read_text()
        done = subprocess.run(
            ["nsenter", "-a", "-t", children.split()[0], "/bin/bash", "-ec", f"cd /tmp\n{script}"],
            env={"PATH": "/usr/sbin:/usr/bin", "STAND_IN_GPUS": "/gpus"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout


@contextmanager
def booted(given):
    """`given` is a folder that the machine sees as /given."""
    need(os.geteuid() == 0, "a container needs root")
    need_programs("systemd-nspawn", "rpm", "slurmctld", "mariadbd")
    build_stand_in(given)
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        subprocess.Popen(["unshare", "-m", "sh", "-c", _BOOT, folder, given]) as container,
    ):
        try:
            machine = Machine(container.pid)
            children = Path(f"/proc/{container.pid}/task/{container.pid}/children")

            def is_up():
                assert container.poll() is None, "the container did not start"
                state = children.read_text() and machine.run("systemctl is-system-running", False)
                return state.strip() in ("running", "degraded")

            wait_until(is_up, 60)
            machine.run(_SET_UP)
            yield machine
        finally:
            container.terminate()
