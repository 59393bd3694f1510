"""Runs the benchmarks, prints a table, and writes bench.json and a chart of the starts."""
import argparse
import importlib
import json
import os
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

from alcove_lab.cli import positive
from alcove_lab.client import Lab
from alcove_lab.errors import LabError

from . import benchmarks, chart, hosts, this_host

FORMAT_VERSION = 1
CHARTED = "start, to output"
ROW = "{:<32} {:<14} {:>14} {:>14} {:>9}  {}"
HEADINGS = "Benchmark", "Contender", "Median", "p95", "Exits", "Alcove / peer (95% interval)"


def parse_arguments() -> argparse.Namespace:
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=positive, default=20)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--hosts", nargs="*", choices=list(hosts.FLAGS), default=list(hosts.FLAGS))
    parser.add_argument("--here", action="store_true", default=this_host.runs_alcove(),
                        help="measure this machine, which is the default on an Alcove host")
    parser.add_argument("--labs", action="store_false", dest="here", help="measure emulated hosts")
    return parser.parse_args()


def spell(figure: float | None, unit: str = "") -> str:
    if figure is None:
        return ""
    return f"{figure:,.{0 if figure >= 100 or figure == int(figure) else 2}f} {unit}".rstrip()


def spell_ratio(ratio: dict[str, float] | None) -> str:
    if ratio is None:
        return ""
    interval = "{low:.2f} to {high:.2f}".format(**ratio) if "low" in ratio else "too few rounds"
    return f"{ratio['value']:.2f} ({interval})"


def print_rows(result: dict[str, Any]) -> None:
    for name, figures in result["contenders"].items():
        median, p95 = (spell(figures.get(key), result["unit"]) for key in ("median", "p95"))
        print(ROW.format(result["name"], name, median, p95, spell(figures.get("exits")),
                         spell_ratio(figures.get("alcove_ratio"))).rstrip(), flush=True)


def describe_machine(booted: hosts.Hosts) -> dict[str, Any]:
    machine = {"cpu": re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0],
               "cpus": os.cpu_count()}
    if not isinstance(host := next(iter(booted.values()), None), Lab):
        return machine
    lab = host.state.running_instance().machine
    return {**machine, "lab_cpu": lab.cpu, "lab_cpus": lab.cpus, "accel": lab.accel}


def save(build: Path, machine: dict[str, Any], results: list[dict[str, Any]]) -> None:
    report = {"version": FORMAT_VERSION, "machine": machine, "results": results}
    (build / "bench.json").write_text(json.dumps(report, indent=2) + "\n")
    for result in results:
        if result["name"] == CHARTED:
            title = "From launch to first output: median, with a tick at p95"
            (build / "bench.svg").write_text(chart.draw(result, title))


def main() -> None:
    options = parse_arguments()
    results = []
    with (hosts.here(options.build) if options.here
          else hosts.booted(options.build, options.hosts)) as booted:
        machine = describe_machine(booted)
        for name in options.only:
            print(f"\nRunning {name}, {options.rounds} rounds")
            print(ROW.format(*HEADINGS), flush=True)
            benchmark = importlib.import_module(f"{benchmarks.__name__}.{name}")
            # Each is reported at once, so that a later failure loses none of it.
            for result in benchmark.measure(booted, options.rounds):
                results.append(result.summary())
                print_rows(results[-1])
                save(options.build, machine, results)


if __name__ == "__main__":
    try:
        main()
    except (LabError, TimeoutError) as error:
        sys.exit(f"bench: {error}")
