import os
import time

import pytest
from hypothesis import settings

from tests.support import DATA, Gpueff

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
