import pytest

from tests.node.bare_node import Node
from tests.support import build_stand_in


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    return build_stand_in(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def node(tmp_path, stand_in):
    node = Node(tmp_path, stand_in)
    yield node
    node.stop()
