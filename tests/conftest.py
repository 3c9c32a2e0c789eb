import os
from pathlib import Path

import pytest
from chance import RARE, SEED
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def rare_false_alarms(monkeypatch, request):
    """The fit test rejects one right model in a thousand, which a suite of this size would see too often."""
    monkeypatch.setattr("advopt.inference.flags.POOR_FIT", RARE)
    if SEED and not request.node.get_closest_marker("unshifted"):
        from advopt import seeds

        derive = seeds.derive
        monkeypatch.setattr(seeds, "derive", lambda root, *address: derive(root + 10**6 * SEED, *address))


@pytest.fixture
def real_data():
    """The folder of public data files that docs/data.md lists."""
    if "ADVOPT_TEST_DATA" not in os.environ:
        pytest.skip("set ADVOPT_TEST_DATA to the folder of the public data files in docs/data.md")
    return Path(os.environ["ADVOPT_TEST_DATA"]).resolve()


@pytest.fixture
def configs():
    return Path(__file__).parents[1] / "configs"
