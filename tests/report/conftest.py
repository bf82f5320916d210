import pytest

from slurm_hooks.demo.pipeline import run_demo
from tests.records import at
from tests.support import Gpueff


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The simulated centre, whose last week is that of 23 February 2026."""
    gpueff = Gpueff(tmp_path_factory.mktemp("demo"))
    run_demo(gpueff.folder, at(0))
    gpueff.config.write_text(gpueff.config.read_text().replace("gpueff.db", "demo.db"))
    gpueff.week = "report", "--period=week", "-S", "2026-02-23"
    return gpueff
