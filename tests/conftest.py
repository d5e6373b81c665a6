import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
if os.name == "nt":
    # Wine lacks it, and without it shutil copies in the plain way.
    vars(__import__("_winapi")).pop("CopyFile2", None)

import numpy as np  # noqa: E402
import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def pytest_sessionstart(session):
    """Compile once, or every worker and daemon would do it side by side while its test waits."""
    if session.config.getoption("numprocesses") and not hasattr(session.config, "workerinput"):
        from slr_tracker.daemon.warm_up import OnnxNetwork, warm_up

        warm_up(OnnxNetwork())


def pytest_sessionfinish(session):
    """In CI a missing server must not pass for a success."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if (
        os.environ.get("NO_SKIPS")
        and not os.environ.get("IN_TEST_NAMESPACE")
        and reporter
        and reporter.stats.get("skipped")
    ):
        session.exitstatus = 1
