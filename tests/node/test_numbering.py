import pytest

from slurm_hooks.node.devices import Device
from slurm_hooks.node.numbering import read_gres, slurm_order

DEVICES = [Device(index, f"GPU-{minor}", minor) for index, minor in enumerate((2, 3, 0, 1))]


@pytest.mark.parametrize(
    ("gres", "minors"),
    [
        ("Name=gpu File=/dev/nvidia[0-3]", [0, 1, 2, 3]),
        ("Name=gpu File=/dev/nvidia3\nName=gpu File=/dev/nvidia1 # two of four", [3, 1]),
        ("NodeName=m[1-9] Name=gpu File=/dev/nvidia0\nNodeName=n1 Name=gpu File=/dev/nvidia2", [2]),
        ("AutoDetect=nvml", [2, 3, 0, 1]),
        ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[1-2]", [2, 1]),
        ("AutoDetect=nvidia", [0, 1, 2, 3]),
        ("AutoDetect=nvml\nNodeName=n1 AutoDetect=off Name=gpu File=/dev/nvidia[0-1]", [0, 1]),
        ("Include more.conf", [1]),
    ],
)
def test_each_way_that_slurm_numbers_gpus(tmp_path, gres, minors):
    (tmp_path / "gres.conf").write_text(gres)
    (tmp_path / "more.conf").write_text("name=gpu file=/dev/nvidia1")
    order = slurm_order(DEVICES, read_gres(str(tmp_path / "slurm.conf"), "n1"), "auto")
    assert [device.minor for device in order] == minors


@pytest.mark.parametrize(("order", "minors"), [("nvml", [2, 3, 0, 1]), ("minor", [0, 1, 2, 3])])
def test_a_site_can_say_the_order(order, minors):
    assert [device.minor for device in slurm_order(DEVICES, None, order)] == minors
