"""The arithmetic behind the benchmarks' figures."""
import itertools

from bench.comparison import Comparison, interleave, percentile


def test_percentiles_go_by_nearest_rank():
    assert [percentile(list(range(20, 0, -1)), percent) for percent in (50, 95, 96)] == [10, 19, 20]


def test_contenders_alternate_and_warm_up_is_dropped():
    turn = itertools.count().__next__
    assert interleave({"a": turn, "b": turn}, 2) == {"a": [4, 7], "b": [5, 6]}


def ratio(ours, theirs):
    summary = Comparison("", "", {"alcove": ours, "peer": theirs}).summary()
    return summary["contenders"]["peer"]["alcove_ratio"]


def test_noise_that_a_round_shares_cancels():
    assert ratio([1, 5, 9], [2, 10, 18]) == {"value": 0.5, "low": 0.5, "high": 0.5}


def test_other_noise_widens_the_interval():
    assert ratio([1, 2, 3], [2, 2, 2]) == {"value": 1, "low": 0.5, "high": 1.5}
