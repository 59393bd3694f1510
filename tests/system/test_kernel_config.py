"""The check that Kconfig kept every option that the zone kernel's fragments ask for."""
import subprocess
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / "guest-kernel-config/check-config"
CHOSEN = 'CONFIG_A=y\nCONFIG_N=64\nCONFIG_S="a=b"\n# CONFIG_OFF is not set\n'


@pytest.mark.parametrize("fragment, complaint", [
    (CHOSEN + "# A comment\n# CONFIG_UNKNOWN is not set", None),
    ("CONFIG_OFF=y", "CONFIG_OFF=y, but Kconfig chose n"),
    ("CONFIG_UNKNOWN=y", "CONFIG_UNKNOWN=y, but Kconfig chose n"),
    ("CONFIG_N=8", "CONFIG_N=8, but Kconfig chose 64"),
    ("# CONFIG_A is not set", "CONFIG_A=n, but Kconfig chose y"),
])
def test_each_dropped_option_is_named(tmp_path, fragment, complaint):
    (tmp_path / "chosen").write_text(CHOSEN)
    (tmp_path / "asked").write_text(fragment + "\n")
    result = subprocess.run([CHECK, "chosen", "asked"], cwd=tmp_path, text=True,
                            capture_output=True)
    expected = (1, f"asked:1: asked for {complaint}\n") if complaint else (0, "")
    assert (result.returncode, result.stderr) == expected
