from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The same examples on every run, and no limit that depends on how busy the machine is.
settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_logs():
    """The folder of logs that others made. It is no part of the project, so its tests skip without it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "real"
    if not folder.is_dir():
        pytest.skip("the logs that others made are not at hand")
    return folder
