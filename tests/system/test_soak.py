"""Many lifecycles, with the agent and the helpers killed at random, or the host short of room."""
import json
import os
from pathlib import Path

import pytest

from agent_checks import ask, leaving_nothing, settings

LIFECYCLES = os.environ.get("ALCOVE_SOAK_LIFECYCLES", "2000")
SHORT_LIFECYCLES = os.environ.get("ALCOVE_SOAK_LIFECYCLES", "500")


def free_bytes_with_no_agent(lab):
    """Each agent makes a template, whose size varies, and holds it until it ends."""
    return lab.sh("alcove-lab-agent kill; /usr/lib/alcove/guests/free-bytes;"
                  "alcove-lab-agent start")


@pytest.mark.slow
def test_nothing_leaks_and_no_exit_code_is_lost(new_lab):
    lab = new_lab()
    lab.put(Path(__file__).parent / "dom0/soak.py", "/usr/local/bin/soak.py")
    before = free_bytes_with_no_agent(lab)
    with leaving_nothing(lab, same_agent=False):
        report = json.loads(lab.check("python3", "/usr/local/bin/soak.py", LIFECYCLES, "1",
                                      timeout=7200).stdout)
        print(report["counts"])
    assert report["wrong"] == []
    assert report["counts"]["killed the agent"] and report["counts"]["killed alcove-vmm"]
    assert report["counts"]["copies made"] and ask(lab, "snapshot", "ls", "--json") == []
    assert free_bytes_with_no_agent(lab) == before
    assert ask(lab, "host", "info", "--json")["zones"] == 0
    lab.check("alcove", "audit", "verify")


@pytest.mark.slow
def test_nothing_is_lost_and_no_bystander_ends_while_the_host_runs_short(new_lab):
    lab = new_lab("--memory", "1536M", "--hypervisor-args", "dom0_mem=768M")
    lab.put(Path(__file__).parent / "dom0/soak_shortages.py", "/usr/local/bin/soak.py")
    with settings(lab, memory_wait="5s"), leaving_nothing(lab, same_agent=False):
        report = json.loads(lab.check("python3", "/usr/local/bin/soak.py", SHORT_LIFECYCLES, "1",
                                      timeout=7200).stdout)
        print(report["counts"])
        assert report["wrong"] == []
    for deed in ("files checked", "streams checked", "ran out of memory", "ran out of disk",
                 "filled the pool with cache", "filled the disk to the last block"):
        assert report["counts"][deed]
    lab.check("alcove", "audit", "verify")
