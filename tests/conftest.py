import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture
def real_data():
    """The folder of public data files that docs/data.md lists."""
    if "ADVOPT_TEST_DATA" not in os.environ:
        pytest.skip("set ADVOPT_TEST_DATA to the folder of the public data files in docs/data.md")
    return Path(os.environ["ADVOPT_TEST_DATA"]).resolve()


@pytest.fixture
def configs():
    return Path(__file__).parents[1] / "configs"
