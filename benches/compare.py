#!/usr/bin/env python3
"""Runs the same workloads on go-memdb and Watchpost in turn, and prints a Markdown table.

Figures are medians over the rounds. A ratio above 1 is in Watchpost's favour.
Set GOPATH if go-memdb is not where Debian puts it.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

BENCHES = Path(__file__).resolve().parent
THEM, US = "go-memdb", "watchpost"
DEBIAN_GOPATH = "/usr/share/gocode"
INSTALL = "on Debian: apt-get install golang-go golang-github-hashicorp-go-memdb-dev"

# The workloads that each side does not have.
LACKS = {THEM: {"idle_ranges", "million"}, US: {"fanout_chan", "idle_chan"}}
HEADLINES = (
    "get", "scan", "commit1", "batch", "load", "memory_heap", "watchget",
    "wake1_k10000_p50", "fanout", "fanout_floor", "idle", "idle_memory", "spurious",
    "fill", "fill_max", "churn", "rekey", "hit", "miss", "list10", "list100", "hit2", "hit2_writer",
)  # fmt: skip
COUNT_UNITS = {"watchers", "wakes"}

Line = dict[str, Any]


def output(command: list[str], env: dict[str, str] | None = None) -> str:
    """Runs a command and returns its standard output. Its errors pass through."""
    if shutil.which(command[0]) is None:
        sys.exit(f"error: {command[0]} is not installed")
    done = subprocess.run(command, cwd=BENCHES.parent, env=env, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(f"error: `{' '.join(command)}` failed with status {done.returncode}")
    return done.stdout


def build_baseline() -> str:
    if shutil.which("go") is None:
        sys.exit(f"error: go is not installed; {INSTALL}")
    gopath = os.environ.get("GOPATH") or DEBIAN_GOPATH
    roots = gopath.split(os.pathsep)
    if not any(Path(root, "src/github.com/hashicorp/go-memdb").is_dir() for root in roots):
        sys.exit(
            f"error: go-memdb is not in GOPATH ({gopath}); {INSTALL}, "
            f"which puts it in {DEBIAN_GOPATH}"
        )
    metadata = json.loads(output(["cargo", "metadata", "--no-deps", "--format-version=1"]))
    program = Path(metadata["target_directory"], "baseline", "memdb")
    program.parent.mkdir(parents=True, exist_ok=True)
    env = {**os.environ, "GO111MODULE": "off", "GOPATH": gopath}
    output(["go", "build", "-o", str(program), "./benches/baseline"], env)
    return str(program)


def build_workloads() -> str:
    command = ["cargo", "bench", "-p", "watchpost-benches", "--bench", "workloads", "--no-run"]
    for line in output([*command, "--message-format=json-render-diagnostics"]).splitlines():
        message = json.loads(line)
        if message.get("executable") and message["target"]["name"] == "workloads":
            return str(message["executable"])
    sys.exit("error: cargo built no workloads program")


def commands(options: argparse.Namespace) -> list[list[str]]:
    """One command for each side that has any of the chosen workloads."""
    chosen = [name for name in options.only.split(",") if name]
    found = []
    for peer, build in ((THEM, build_baseline), (US, build_workloads)):
        only = [name for name in chosen if name not in LACKS[peer]]
        if only or not chosen:
            sizes = [f"--rows={options.rows}", f"--runs={options.runs}"]
            found.append([build(), *sizes, f"--only={','.join(only)}"])
    return found


def median(lines: list[Line], peer: str, name: str) -> float | None:
    values = [x["value"] for x in lines if (x["peer"], x["workload"]) == (peer, name)]
    return statistics.median(values) if values else None


def ratio(theirs: float | None, ours: float | None, unit: str) -> str:
    if theirs is None or ours is None or unit in COUNT_UNITS or min(theirs, ours) <= 0:
        return ""
    return f"{ours / theirs if unit == 'ops/s' else theirs / ours:.2f}x"


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.1f}"


def table(lines: list[Line], everything: bool) -> str:
    units = {line["workload"]: line["unit"] for line in lines}
    names = list(units)
    if not everything:
        ours_alone = [name for name in names if name.startswith(tuple(LACKS[THEM]))]
        # Some workloads have no headline figure, and an empty table would help nobody.
        names = [name for name in HEADLINES if name in units] + ours_alone or names

    rows = [f"| figure | {THEM} | {US} | unit | ratio |", "|---|--:|--:|---|--:|"]
    for name in names:
        theirs, ours, unit = median(lines, THEM, name), median(lines, US, name), units[name]
        cells = [name, number(theirs), number(ours), unit, ratio(theirs, ours, unit)]
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rounds", type=int, default=3, help="how often to run each side (default 3)")
    add("--rows", type=int, default=100_000, help="rows in the table (default 100000)")
    add("--only", default="", metavar="A,B", help="the workloads to run (default all)")
    add("--runs", type=int, default=3, help="repetitions within a round (default 3)")
    add("--all", action="store_true", help="show every figure, not only the headlines")
    add("--json", type=Path, metavar="FILE", help="save every line that either side prints")
    options = parser.parse_args()
    if options.rounds < 1 or options.runs < 1:
        parser.error("--rounds and --runs must be positive")
    if options.rows < 1 or options.rows % 100:
        parser.error("--rows must be a positive multiple of 100")
    return options


def main() -> None:
    options = parse_options()
    sides = commands(options)
    lines: list[Line] = []
    with open(options.json or os.devnull, "w", encoding="utf-8") as saved:
        for round_number in range(1, options.rounds + 1):
            for command in sides:
                name = Path(command[0]).name
                print(f"round {round_number} of {options.rounds}: {name}", file=sys.stderr)
                text = output(command)
                # Saved at once, so that a later failure loses nothing.
                print(text, end="", file=saved, flush=True)
                lines += map(json.loads, text.splitlines())
    print(table(lines, options.all))


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"error: {error}")
