"""The parts of "make test-full" can be stopped and resumed."""
import os
import subprocess
import sys
from pathlib import Path

TESTS = """
import os, pytest
def test_sound(): print("ran sound")
def test_mended(): print("ran mended"); assert os.path.exists("mended")
def test_skipped():
    print("ran skipped")
    if not os.path.exists("present"): pytest.skip("something is missing")
"""


def test_only_what_has_not_passed_runs_again(tmp_path):
    def run():
        result = subprocess.run(
            [sys.executable, "-m", "pytest", "-qs", "--tb=no", "-p", "resuming", "--resume=n/a"],
            cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(Path(__file__).parent)}, text=True,
            capture_output=True, timeout=120)
        return result.returncode, [name for name in ("sound", "mended", "skipped")
                                   if f"ran {name}" in result.stdout]

    (tmp_path / "test_some.py").write_text(TESTS)
    assert run() == (1, ["sound", "mended", "skipped"])
    (tmp_path / "mended").touch()
    assert run() == (0, ["mended", "skipped"])
    (tmp_path / "present").touch()
    assert run() == (0, ["skipped"])
    assert run() == (0, [])
