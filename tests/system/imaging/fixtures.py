"""Fixtures for the tests of alcove-image; conftest.py makes them available."""
import os

import pytest

from .store import Store


@pytest.fixture
def store(build, tmp_path):
    if os.geteuid():
        pytest.skip("alcove-image needs root to make its jail")
    return Store(build, tmp_path)
