"""Samples of one quantity from several contenders, and what can be said about them."""
import math
import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

SUBJECT = "alcove"
RESAMPLES = 10_000
# The first runs fill the page cache and the emulator's cache of translated code.
WARM_UP_ROUNDS = 2

Sample = TypeVar("Sample")


def interleave(contenders: dict[str, Callable[[], Sample]], rounds: int) -> dict[str, list[Sample]]:
    """Runs each once a round, in alternating order, so that drift falls on all alike."""
    samples: dict[str, list[Sample]] = {name: [] for name in contenders}
    for number in range(WARM_UP_ROUNDS + rounds):
        for name in sorted(contenders, reverse=number % 2 == 1):
            samples[name].append(contenders[name]())
    return {name: values[WARM_UP_ROUNDS:] for name, values in samples.items()}


def percentile(values: list[float], percent: float) -> float:
    """By nearest rank."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def ratio_of_medians(ours: list[float], theirs: list[float]) -> dict[str, float]:
    """With a 95% bootstrap interval. Whole rounds are resampled, since they share their noise."""
    def ratio(rounds: list[tuple[float, float]]) -> float:
        return statistics.median(a for a, _ in rounds) / statistics.median(b for _, b in rounds)

    rounds = list(zip(ours, theirs, strict=True))
    generator = random.Random(0)
    ratios = [ratio(generator.choices(rounds, k=len(rounds))) for _ in range(RESAMPLES)]
    return {"value": ratio(rounds), "low": percentile(ratios, 2.5),
            "high": percentile(ratios, 97.5)}


@dataclass
class Comparison:
    name: str
    unit: str
    samples: dict[str, list[float]]
    subject: str | None = SUBJECT  # the contender that is compared with each of the others

    def summary(self) -> dict[str, Any]:
        return {"name": self.name, "unit": self.unit,
                "contenders": {name: self._describe(name) for name in self.samples}}

    def _describe(self, contender: str) -> dict[str, Any]:
        values = self.samples[contender]
        result: dict[str, Any] = {"median": statistics.median(values),
                                  "p95": percentile(values, 95), "samples": values}
        if contender != self.subject and self.subject in self.samples:
            result["alcove_ratio"] = ratio_of_medians(self.samples[self.subject], values)
        return result
