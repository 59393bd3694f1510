"""A plugin for pytest: with --resume FILE, a long run goes on where an earlier one stopped."""
from pathlib import Path

import pytest


class Resumption:
    def __init__(self, path):
        self.path = path
        self.passed = set(path.read_text().splitlines()) if path.exists() else set()
        self.sound = set()
        path.parent.mkdir(parents=True, exist_ok=True)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in self.passed])
        items[:] = [item for item in items if item.nodeid not in self.passed]

    def pytest_runtest_logreport(self, report):
        """Neither a skip nor a test whose tear-down fails is a pass."""
        if report.passed and report.when == "call":
            self.sound.add(report.nodeid)
        if report.passed and report.when == "teardown" and report.nodeid in self.sound:
            with self.path.open("a") as file:
                print(report.nodeid, file=file)

    def pytest_sessionfinish(self, session, exitstatus):
        if self.passed and exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK


def pytest_addoption(parser):
    parser.addoption("--resume", type=Path, metavar="FILE",
                     help="leave out the tests that FILE lists, and add those that pass")


def pytest_configure(config):
    if path := config.getoption("resume"):
        config.pluginmanager.register(Resumption(path))
