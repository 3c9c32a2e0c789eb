import os
import tempfile
import warnings
from pathlib import Path

import pytest
from chance import RARE, SEED, TRIES, WrongAnswerError
from hypothesis import settings

from advopt import seeds

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def shift_seeds(patch, shift):
    derive = seeds.derive
    patch.setattr(seeds, "derive", lambda root, *address: derive(root + 10**6 * shift, *address))


@pytest.fixture(autouse=True)
def rare_false_alarms(monkeypatch, request):
    """The fit test rejects one right model in a thousand, which a suite of this size would see too often."""
    monkeypatch.setattr("advopt.inference.flags.POOR_FIT", RARE)
    if SEED and not request.node.get_closest_marker("unshifted"):
        shift_seeds(monkeypatch, SEED)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """A test marked `usually` has `chance.TRIES` seeds to pass on. A wrong answer fails it at once."""
    if pyfuncitem.get_closest_marker("usually"):
        test = pyfuncitem.obj

        def tried(**arguments):
            for attempt in range(TRIES):
                with pytest.MonkeyPatch.context() as patch:
                    shift_seeds(patch, 1000 * attempt)
                    if attempt and "tmp_path" in arguments:
                        arguments["tmp_path"] = Path(tempfile.mkdtemp(dir=arguments["tmp_path"]))
                    try:
                        return test(**arguments)
                    except AssertionError as error:
                        if isinstance(error, WrongAnswerError) or attempt == TRIES - 1:
                            raise
                        warnings.warn(f"{pyfuncitem.name} needed another seed", stacklevel=1)
            return None

        pyfuncitem.obj = tried
    return (yield)


@pytest.fixture
def real_data():
    """The folder of public data files that docs/data.md lists."""
    if "ADVOPT_TEST_DATA" not in os.environ:
        pytest.skip("set ADVOPT_TEST_DATA to the folder of the public data files in docs/data.md")
    return Path(os.environ["ADVOPT_TEST_DATA"]).resolve()


@pytest.fixture
def configs():
    return Path(__file__).parents[1] / "configs"
