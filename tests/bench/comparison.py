"""Samples of one quantity from several contenders, and what can be said about them."""
import math
import random
import statistics
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

SUBJECT = "alcove"
RESAMPLES = 10_000
# With fewer, even the whole range of the samples misses the true median more than one time in 20.
FEWEST_ROUNDS_FOR_INTERVAL = 6
# The first runs fill the page cache and the emulator's cache of translated code.
WARM_UP_ROUNDS = 2

Sample = TypeVar("Sample")


def interleave(contenders: Mapping[str, Callable[[], Sample]], rounds: int,
               warm_up: int = WARM_UP_ROUNDS) -> dict[str, list[Sample]]:
    """Runs each once a round, in alternating order, so that drift falls on all alike."""
    samples: dict[str, list[Sample]] = {name: [] for name in contenders}
    for number in range(warm_up + rounds):
        for name in sorted(contenders, reverse=number % 2 == 1):
            samples[name].append(contenders[name]())
    return {name: values[warm_up:] for name, values in samples.items()}


def percentile(values: list[float], percent: float) -> float:
    """By nearest rank."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def ratio_of_medians(*rows: tuple[list[float], list[float]]) -> dict[str, float]:
    """Ours over theirs; of several rows, the geometric mean.

    With a 95% bootstrap interval. Whole rounds are resampled, since they share their noise.
    """
    def ratio(rounds: list[tuple[float, float]]) -> float:
        return statistics.median(a for a, _ in rounds) / statistics.median(b for _, b in rounds)

    def mean(each: Iterable[list[tuple[float, float]]]) -> float:
        return float(math.prod(map(ratio, each)) ** (1 / len(rows)))

    paired = [list(zip(ours, theirs, strict=True)) for ours, theirs in rows]
    if max(map(len, paired)) < FEWEST_ROUNDS_FOR_INTERVAL:
        return {"value": mean(paired)}
    generator = random.Random(0)
    means = [mean(generator.choices(rounds, k=len(rounds)) for rounds in paired)
             for _ in range(RESAMPLES)]
    return {"value": mean(paired), "low": percentile(means, 2.5), "high": percentile(means, 97.5)}


@dataclass
class Comparison:
    name: str
    unit: str
    samples: dict[str, list[float]]
    subject: str | None = SUBJECT  # the contender that is compared with each of the others
    exits: dict[str, float] = field(default_factory=dict)  # for each operation

    def summary(self) -> dict[str, Any]:
        return {"name": self.name, "unit": self.unit,
                "contenders": {name: self._describe(name) for name in self.samples}}

    def _describe(self, contender: str) -> dict[str, Any]:
        values = self.samples[contender]
        result: dict[str, Any] = {"median": statistics.median(values),
                                  "p95": percentile(values, 95), "samples": values}
        if contender != self.subject and self.subject in self.samples:
            result["alcove_ratio"] = ratio_of_medians((self.samples[self.subject], values))
        if contender in self.exits:
            result["exits"] = self.exits[contender]
        return result


@dataclass
class GeometricMean:
    """Of the ratios of rows that have the same contenders, and in all of which less is better."""
    name: str
    rows: list[Comparison]

    def summary(self) -> dict[str, Any]:
        names = self.rows[0].samples
        peers = [name for name in names if name != SUBJECT and SUBJECT in names]
        return {"name": self.name, "unit": "", "contenders": {
            peer: {"alcove_ratio": ratio_of_medians(*((row.samples[SUBJECT], row.samples[peer])
                                                      for row in self.rows))} for peer in peers}}


Result = Comparison | GeometricMean
