"""The arithmetic behind the benchmarks' figures, and their manners on a real host."""
import itertools
import json
from pathlib import Path

import pytest

import zones
from alcove_lab import images, tools
from bench.comparison import Comparison, GeometricMean, interleave, percentile


def test_percentiles_go_by_nearest_rank():
    assert [percentile(list(range(20, 0, -1)), percent) for percent in (50, 95, 96)] == [10, 19, 20]


def test_contenders_alternate_and_warm_up_is_dropped():
    turn = itertools.count().__next__
    assert interleave({"a": turn, "b": turn}, 2) == {"a": [4, 7], "b": [5, 6]}


def ratio(ours, theirs):
    summary = Comparison("", "", {"alcove": ours, "peer": theirs}).summary()
    return summary["contenders"]["peer"]["alcove_ratio"]


def test_noise_that_a_round_shares_cancels():
    assert ratio([1, 5, 9] * 2, [2, 10, 18] * 2) == {"value": 0.5, "low": 0.5, "high": 0.5}


def test_other_noise_widens_the_interval():
    assert ratio([1, 3] * 3, [2] * 6) == {"value": 1, "low": 0.5, "high": 1.5}


def test_five_rounds_are_too_few_for_an_interval():
    assert ratio([1, 2, 3, 4, 5], [2] * 5) == {"value": 1.5}


def test_a_row_twice_as_slow_cancels_one_twice_as_fast_whatever_their_units():
    rows = [Comparison("", "", {"alcove": [2, 2], "peer": [1, 1]}),
            Comparison("", "", {"alcove": [500], "peer": [1000]}),
            Comparison("", "", {"alcove": [8], "peer": [1]})]
    mean = GeometricMean("", rows).summary()["contenders"]["peer"]["alcove_ratio"]
    assert mean["value"] == pytest.approx(2)


def measure_from_inside(lab, *benchmarks):
    """Returns the results' names. The host must be left as it was."""
    def state():
        return lab.sh("alcove ps -aq; alcove image ls; cat /etc/alcove/config.json; ls /var/tmp")

    source = tools.run("tar", "-c", "-C", Path(__file__).parents[1], "bench", "lab/alcove_lab")
    lab.sh("mkdir /tmp/bench; tar -x -C /tmp/bench", stdin=source)
    lab.put(images.BUSYBOX, str(images.BUSYBOX))
    try:
        with zones.started(lab, "bystander"):
            before = state()
            lab.sh("cd /tmp/bench; XDG_CACHE_HOME=$PWD PYTHONPATH=.:lab BENCH_ZONES='1 2' "
                   f"python3 -m bench --build=. --rounds 1 --only {' '.join(benchmarks)}",
                   timeout=600)
            assert state() == before
        report = json.loads(lab.sh("cat /tmp/bench/bench.json"))
    finally:
        lab.check("rm", "-r", "/tmp/bench", str(images.BUSYBOX))
    assert "lab_cpu" not in report["machine"]
    return [result["name"] for result in report["results"]]


def test_on_an_alcove_host_they_measure_that_host_and_leave_it_as_it_was(lab):
    assert measure_from_inside(lab, "start_features", "many_zones") == ["ps, per zone", "exec"]


@pytest.mark.slow
def test_an_alcove_host_compares_cpu_bound_work_with_its_own_runc(new_lab):
    lab = new_lab("--with", "runc,sysbench")
    assert measure_from_inside(lab, "computing") == ["CPU, a default zone"]
