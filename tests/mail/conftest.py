import pytest

from tests.mail.mail_site import Site
from tests.mail.server import smtp_server


@pytest.fixture
def server():
    with smtp_server() as server:
        yield server


@pytest.fixture
def site(tmp_path, server):
    return Site(tmp_path, server)
