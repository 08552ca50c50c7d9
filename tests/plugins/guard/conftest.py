import pytest

from plugat.guard import Guard


@pytest.fixture(scope="session")
def guard():
    return Guard.build()
