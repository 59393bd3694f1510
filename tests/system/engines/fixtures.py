"""Fixtures for the tests that use a container engine or a bundle."""
import pytest

from . import bundles


@pytest.fixture(scope="session")
def bundle_root(engine_lab):
    engine_lab.check("modprobe", "tun")
    bundles.unpack_root(engine_lab)


@pytest.fixture
def alcove_oci(engine_lab, bundle_root):
    with bundles.Runtime(engine_lab, "alcove-oci").tidy() as runtime:
        yield runtime
