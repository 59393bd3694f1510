"""Each rule of .ci/layers.py, on a made-up tree."""
import subprocess
import sys
from pathlib import Path

import pytest

LAYERS = Path(__file__).parents[3] / ".ci/layers.py"


def lint(root: Path, tree: dict[str, str]) -> str:
    """The tree maps each file to the headers that it includes, which are made if missing."""
    empty_headers = dict.fromkeys(" ".join(tree.values()).split(), "")
    for name, headers in (empty_headers | tree).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("".join(f'#include "{each}"\n' for each in headers.split()))
    result = subprocess.run([sys.executable, LAYERS, root], capture_output=True, text=True)
    assert result.returncode == bool(result.stderr)
    return result.stderr.strip()


def test_includes_may_point_downwards(tmp_path: Path) -> None:
    assert not lint(tmp_path, {
        "policy/a.c": "base/a.h policy/b.h", "protocol/a.c": "policy/a.h", "oci/a.c": "cli/a.h",
        "vmm/a.c": "protocol/a.h vmm/cpu/a.h", "agent/main.c": "agent/api/a.h",
        "agent/api/a.c": "agent/model/a.h agent/api/deep/a.h base/a.h"})


@pytest.mark.parametrize("module, other", [
    ("base/a", "policy/a"), ("policy/a", "protocol/a"), ("protocol/a", "vmm/a"),
    ("vmm/a", "init/a"), ("cli/a", "oci/a"), ("agent/api/a", "cli/a"),
    ("agent/model/a", "agent/host/a"), ("agent/features/deep/a", "agent/lifecycle/a")])
def test_none_may_point_upwards_or_sideways(tmp_path: Path, module: str, other: str) -> None:
    assert lint(tmp_path, {f"{module}.c": f"{other}.h", "agent/model/b.c": ""}) == (
        f"{module} includes {other}, which is not below it")


def test_a_relative_path_is_no_way_around(tmp_path: Path) -> None:
    (tmp_path / "base").mkdir()
    (tmp_path / "base/a.c").write_text('#include "../vmm/a.h"\n')
    assert "base/a includes vmm/a" in lint(tmp_path, {"vmm/a.h": ""})


def test_each_module_of_the_agent_is_in_a_layer(tmp_path: Path) -> None:
    assert lint(tmp_path, {"agent/model/a.c": "", "agent/stray.c": ""}) == (
        "agent/stray is in none of the agent's layers")


def test_a_circle_has_three_modules_at_most(tmp_path: Path) -> None:
    chain = {"vmm/a.c": "vmm/b.h", "vmm/b.h": "vmm/c.h"}
    assert not lint(tmp_path, chain | {"vmm/c.c": "vmm/a.h"})
    assert lint(tmp_path, chain | {"vmm/c.c": "vmm/d.h", "vmm/d.c": "vmm/a.h"}) == (
        "a circle of 4 modules: vmm/a vmm/b vmm/c vmm/d")


def test_a_folder_has_25_c_files_at_most(tmp_path: Path) -> None:
    assert not lint(tmp_path, {f"cli/{n}.c": f"cli/{n}.h" for n in range(25)})
    assert lint(tmp_path, {"cli/more.c": ""}) == "cli has 26 C files; the limit is 25"


@pytest.mark.parametrize("code, key", [
    ('json_get(object, "shm_bytes")', "shm_bytes"), ('json_get(config, "name")', "name"),
    ('json_get(zone->config->document,\n"name")', "name"), ('json_get(volume, "name")', None)])
def test_only_its_table_spells_a_key_of_the_config(tmp_path: Path, code: str, key: str) -> None:
    lint(tmp_path, {"cli/a.c": "protocol/config_keys.h"})
    (tmp_path / "protocol/config_keys.h").write_text("\tONE(int, shm_bytes)\n\tONE(char *, name)\n")
    (tmp_path / "cli/a.c").write_text(code)
    assert lint(tmp_path, {}) == (
        f"cli/a.c spells a key of the config; write CONFIG_KEY({key})" if key else "")
