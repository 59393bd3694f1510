"""Labs and images for the system tests. alcove_lab/client.py describes what a lab can do."""
import contextlib
import os
from pathlib import Path

import pytest

import mock_internet
from alcove_lab import debian, engines, images, remote
from alcove_lab.client import Lab
from engines.fixtures import alcove_oci, bundle_root  # noqa: F401
from imaging.fixtures import store  # noqa: F401

pytest_plugins = ["resuming"]
pytest.register_assert_rewrite("files", "installing")

LOG_TAIL_LINES = 40
# Their tests come last, in this order: with two CPUs Bochs keeps a core busy even when idle.
SPECIAL_LABS = ["engine_lab", "intel_lab"]
# What --over-ssh runs. The slow tests of the second lot are of the agent, and not of a client.
WHOLLY_OVER_SSH = {"test_mcp", "test_remote", "test_sdk"}
QUICKLY_OVER_SSH = {"test_copy", "test_processes", "test_run", "test_streams"}
running_labs = []


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=Path(__file__).parents[2] / "build",
                     help="the build folder to test")
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--over-ssh", action="store_true",
                     help="run the tests of the CLI and the SDK, through an sshd in dom0")
    parser.addoption("--lab-cpu", choices=["amd", "intel"], default="amd",
                     help="the vendor of the shared lab; intel runs only the tests that use it")
    parser.addoption("--lab-suite", choices=debian.SUITES, default=debian.own_suite(),
                     help="dom0's Debian, in every lab that names none")


def special_lab_of(item):
    return next((name for name in SPECIAL_LABS if name in item.fixturenames), "")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if item.get_closest_marker("slow") and not config.getoption("slow"):
            return False
        if config.getoption("over_ssh"):
            quick = set() if item.get_closest_marker("slow") else QUICKLY_OVER_SSH
            return item.path.stem in WHOLLY_OVER_SSH | quick and "lab" in item.fixturenames
        if item.get_closest_marker("over_ssh"):
            return False
        return config.getoption("lab_cpu") == "amd" or "lab" in item.fixturenames

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = sorted(filter(is_wanted, items),
                      key=lambda item: ["", *SPECIAL_LABS].index(special_lab_of(item)))
    # A group stays in one process. Each process boots a shared lab of its own.
    for item in items:
        item.add_marker(pytest.mark.xdist_group(special_lab_of(item) or item.path.stem))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        for lab in running_labs:
            tail = "\n".join(lab.log().splitlines()[-LOG_TAIL_LINES:])
            report.sections.append((f"end of {lab.state.serial_log}", tail))


@contextlib.contextmanager
def watched(lab):
    running_labs.append(lab)
    try:
        yield lab
    finally:
        running_labs.remove(lab)


@pytest.fixture(scope="session")
def build(pytestconfig):
    return pytestconfig.getoption("build").absolute()


@pytest.fixture(scope="session")
def temporary_lab(build, tmp_path_factory, pytestconfig):
    """`with temporary_lab(FLAG...) as lab`: for fixtures of any scope."""
    @contextlib.contextmanager
    def manage(*flags, boot=True):
        with watched(Lab(build, tmp_path_factory.mktemp("lab"))) as lab:
            try:
                if boot:
                    lab.up("--suite", pytestconfig.getoption("lab_suite"), *flags)
                yield lab
            finally:
                lab.down()

    return manage


@pytest.fixture
def new_lab(temporary_lab):
    """`new_lab(FLAG...)` boots a lab for this test alone; with boot=False it is left off."""
    with contextlib.ExitStack() as labs:
        yield lambda *flags, **options: labs.enter_context(temporary_lab(*flags, **options))


def machine(vendor, cpus):
    # On Bochs one CPU's store can fail to end another's MWAIT, which then lasts until a timer.
    return ["--cpu", vendor, "--cpus", cpus, *["--kernel-args", "idle=halt"] * (vendor == "intel")]


def shared_lab(build, temporary_lab, variable, *flags):
    if folder := os.environ.get(variable):
        return watched(Lab(build, Path(folder)))
    return temporary_lab(*flags)


@pytest.fixture(scope="session")
def lab(build, temporary_lab, pytestconfig):
    """The shared lab, or the running one that ALCOVE_LAB names. Leave it as you found it."""
    flags = machine(pytestconfig.getoption("lab_cpu"), "2")
    if is_remote := pytestconfig.getoption("over_ssh"):
        flags += ["--with", remote.PACKAGE]
    with shared_lab(build, temporary_lab, "ALCOVE_LAB", *flags) as lab:
        yield remote.OverSsh(lab) if is_remote else lab


@pytest.fixture(scope="session")
def intel_lab(build, temporary_lab, pytestconfig):
    """VT-x, with one CPU (two with --slow), or the running lab that ALCOVE_INTEL_LAB names."""
    flags = machine("intel", "2" if pytestconfig.getoption("slow") else "1")
    with shared_lab(build, temporary_lab, "ALCOVE_INTEL_LAB", *flags) as lab:
        yield lab


@pytest.fixture(scope="session")
def engine_lab(build, temporary_lab, pytestconfig):
    """With the container engines and runc, or the running lab that ALCOVE_ENGINE_LAB names."""
    packages = engines.packages(pytestconfig.getoption("lab_suite"))
    with shared_lab(build, temporary_lab, "ALCOVE_ENGINE_LAB", "--with", packages) as lab:
        yield lab


@pytest.fixture(scope="session")
def debian_image(lab):
    """The name of a real Debian image with python3, loaded in the shared lab."""
    lab.put(images.debian_with("python3"), "/var/tmp/debian.tar")
    lab.check("alcove", "image", "load", "-t", "debian", "/var/tmp/debian.tar", timeout=600)
    lab.check("rm", "/var/tmp/debian.tar")
    return "debian"


@pytest.fixture(scope="session")
def curl_image(lab):
    """The name of an image of busybox, curl and openssl."""
    lab.check("alcove", "image", "load", "-t", "curl", stdin=images.busybox_with_curl())
    return "curl"


@pytest.fixture(scope="module")
def internet(lab):
    with mock_internet.running(lab) as running:
        yield running
