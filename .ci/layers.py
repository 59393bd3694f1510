"""Usage: layers.py FOLDER

Holds the C code in dom0-agent/ to its layers. A module is x.c with x.h, and each may include only
its own layer and those below it. Only the table of a zone's config may spell its keys.
"""
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# Lowest first. Every other folder is a program, which lies above these and apart from the rest.
SHARED_LAYERS = ["base", "policy", "protocol", "stack"]
USERS_OF_CLI = ["oci", "packaging"]
AGENT_LAYERS = ["model", "host", "audit", "zone", "features", "lifecycle", "engine", "api", "main"]
MAX_CIRCLE = 3
MAX_C_FILES = 25

CONFIG_TABLE = "protocol/config_keys.h"
# Other formats have these words too, so they count only as a look-up in a config.
COMMON_KEYS = set("""allow cold command cpus disk_bytes engine entrypoint env hide hostname image
    init interactive isolation kernel labels memory_bytes mounts name network policy privileged
    publish pull read_only restart seccomp secrets tmpfs tty user workdir""".split())

Graph = dict[str, set[str]]


def read_graph(root: Path, files: list[Path]) -> Graph:
    """What each module includes. As in C, a name is first looked for beside the file."""
    graph: Graph = {}
    for file in files:
        included = graph.setdefault(str(file.with_suffix("")), set())
        for name in re.findall(r'^\s*#\s*include\s*["<](.+)[">]', (root / file).read_text(), re.M):
            found = [path.resolve() for path in (root / file.parent / name, root / name)
                     if path.is_file() and path.resolve().is_relative_to(root)]
            included.update(str(path.relative_to(root).with_suffix("")) for path in found[:1])
    return graph


def agent_rank(module: str) -> int:
    layer = module.split("/")[1]
    return AGENT_LAYERS.index(layer) if layer in AGENT_LAYERS else -1


def may_include(module: str, other: str) -> bool:
    own, its = module.split("/")[0], other.split("/")[0]
    if own == its:
        return own != "agent" or agent_rank(other) <= agent_rank(module)
    if own in SHARED_LAYERS:
        return its in SHARED_LAYERS[:SHARED_LAYERS.index(own)]
    return its in SHARED_LAYERS or (its == "cli" and own in USERS_OF_CLI)


def reachable(graph: Graph, start: str) -> set[str]:
    seen, waiting = {start}, [start]
    while waiting:
        fresh = graph.get(waiting.pop(), set()) - seen
        seen |= fresh
        waiting += fresh
    return seen


def find_circles(graph: Graph) -> set[frozenset[str]]:
    """The largest sets of modules that all reach each other."""
    reach = {module: reachable(graph, module) for module in graph}
    return {frozenset(other for other in reach[module] if module in reach.get(other, ()))
            for module in graph}


def find_spelt_keys(root: Path, files: list[Path]) -> Iterator[str]:
    table = (root / CONFIG_TABLE).read_text() if Path(CONFIG_TABLE) in files else ""
    keys = set(re.findall(r"^\t(?:ONE|LIST|MAP)\([^,]*, (\w+)", table, re.M))
    for file in files:
        for look_up, word in re.findall(r'(\b(?:config|document),\s*)?"(\w+)"',
                                        (root / file).read_text()):
            if word in keys and (look_up or word not in COMMON_KEYS):
                yield f"{file} spells a key of the config; write CONFIG_KEY({word})"


def find_faults(root: Path) -> Iterator[str]:
    files = sorted(path.relative_to(root) for path in root.rglob("*.[ch]"))
    graph = read_graph(root, files)
    for module, included in graph.items():
        if module.startswith("agent/") and agent_rank(module) < 0:
            yield f"{module} is in none of the agent's layers"
        for other in sorted(included):
            if not may_include(module, other):
                yield f"{module} includes {other}, which is not below it"
    for circle in find_circles(graph):
        if len(circle) > MAX_CIRCLE:
            yield f"a circle of {len(circle)} modules: {' '.join(sorted(circle))}"
    for folder, count in Counter(file.parent for file in files if file.suffix == ".c").items():
        if count > MAX_C_FILES:
            yield f"{folder} has {count} C files; the limit is {MAX_C_FILES}"
    yield from find_spelt_keys(root, files)


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(Path(sys.argv[1]).resolve())) or None)
