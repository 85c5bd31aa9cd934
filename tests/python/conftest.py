import plait
import pytest


@pytest.fixture(autouse=True)
def _no_failure_is_left_unreported():
    yield
    plait.wait_all()
