import os
import time

import pytest
from hypothesis import settings

from tests.mail.mail_site import Site
from tests.mail.server import smtp_server
from tests.node.bare_node import Node
from tests.support import DATA, Gpueff, build_stand_in

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith(("GPUEFF_DB", "SLURM_", "NO_COLOR"))]:
    del os.environ[name]
os.environ |= {"TZ": "UTC", "GPUEFF_TRACEBACK": "1"}
time.tzset()


@pytest.fixture
def gpueff(tmp_path):
    return Gpueff(tmp_path)


@pytest.fixture
def example(gpueff):
    """With the worked example imported."""
    gpueff("import", *sorted((DATA / "worked-example").iterdir()))
    return gpueff


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    return build_stand_in(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def node(tmp_path, stand_in):
    node = Node(tmp_path, stand_in)
    yield node
    node.stop()


@pytest.fixture
def server():
    with smtp_server() as server:
        yield server


@pytest.fixture
def site(tmp_path, server):
    return Site(tmp_path, server)


def pytest_collection_modifyitems(items):
    """Mail's tests date their jobs from when they were imported, so they go first."""
    items.sort(key=lambda item: item.path.parent.name != "mail")
