#!/usr/bin/env python3
"""Measures a large catalog in this checkout and at another commit, in turn. Linux only.

  embedded  benches/scale.rs: queries, commands, a restore and memory
  blocked   server CPU for one write, while large queries are blocked
  restore   the longest wait of a write, while a cluster of three restores a snapshot

It prints a Markdown table of medians. A ratio above 1 is in this checkout's favour.
"""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "server" / "scripts"))

from harness import ROOT, Failure, option_parser, run_main
from large_catalog import Figure, blocked_costs, restore_stall

PARTS = ("embedded", "blocked", "restore")
BENCH_ENTRY = '\n[[bench]]\nname = "scale"\npath = "scale.rs"\nharness = false\n'


@dataclass
class Side:
    bench: str
    server: str


def build(folder: Path, name: str, *command: str) -> str:
    """Runs cargo, and gives the path of the program with this name."""
    built = subprocess.run(
        ["cargo", *command, "--message-format=json-render-diagnostics"],
        cwd=folder,
        env={**os.environ, "CARGO_TARGET_DIR": str(folder / "target")},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    for message in map(json.loads, built.stdout.splitlines()):
        if message.get("executable") and message["target"]["name"] == name:
            return str(message["executable"])
    raise Failure(f"cargo built no {name} program in {folder}")


def checkout(commit: str) -> Path:
    """The commit's files with today's benchmark, in a folder that is kept for the next run."""
    find = [
        "git",
        "rev-parse",
        "--verify",
        "--quiet",
        "--end-of-options",
        f"{commit}^{{commit}}",
    ]
    found = subprocess.run(
        find, check=False, cwd=ROOT, stdout=subprocess.PIPE, text=True
    )
    if found.returncode:
        raise Failure(f"{commit!r} is not a commit of this repository")
    full_name = found.stdout.strip()
    folder = ROOT / "target" / "commits" / full_name
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", full_name], cwd=ROOT)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
    shutil.copy2(ROOT / "benches" / "scale.rs", folder / "benches")
    manifest = folder / "benches" / "Cargo.toml"
    if BENCH_ENTRY not in (text := manifest.read_text(encoding="utf-8")):
        manifest.write_text(text + BENCH_ENTRY, encoding="utf-8")
    return folder


def prepare(
    folder: Callable[[], Path], programs: Path | None, needs_server: bool
) -> Side:
    if programs:
        bench_file, server_file = programs / "scale", programs / "watchpost"
        for file in [bench_file] + [server_file] * needs_server:
            if not shutil.which(file.absolute()):
                raise Failure(f"--built: {file} is not a program")
        return Side(str(bench_file.absolute()), str(server_file.absolute()))
    source = folder()
    bench = build(
        source, "scale", "bench", "-p", "watchpost-benches", "--bench=scale", "--no-run"
    )
    if not needs_server:
        return Side(bench, "")
    return Side(
        bench,
        build(source, "watchpost", "build", "--release", "-p", "watchpost-server"),
    )


def embedded(side: Side, flags: list[str]) -> Iterator[Figure]:
    """The benchmark stands still from each figure until the next is asked for."""
    command, pipe = [side.bench, "--in-turn", *flags], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as bench:
        assert bench.stdin and bench.stdout
        for line in bench.stdout:
            yield Figure(**json.loads(line))
            print(file=bench.stdin, flush=True)
    if bench.returncode:
        raise Failure(f"{side.bench} ended with status {bench.returncode}")


def one_round(
    part: str, sides: list[Side], flags: list[str], snapshot: Path
) -> Iterator[tuple[Figure, ...]]:
    """Each figure of a part, from both sides."""
    if part == "embedded":
        return zip(*(embedded(side, flags) for side in sides), strict=True)
    measure = blocked_costs if part == "blocked" else restore_stall
    # One side after the other, so that no server runs beside the one that is measured.
    return zip(*(list(measure(side.server, snapshot)) for side in sides), strict=True)


def main() -> int:
    parser = option_parser(__doc__, tools=False, server=False)
    add = parser.add_argument
    add("commit", help="the commit to compare with")
    add("--only", default=",".join(PARTS), metavar="A,B", help="the parts to run")
    add("--rounds", type=int, default=3, help="how often to run each side (default 3)")
    add(
        "--instances",
        type=int,
        default=100_000,
        help="the catalog's size (default 100000)",
    )
    add(
        "--unique",
        action="store_true",
        help="give each instance a tag and meta of its own",
    )
    add(
        "--built",
        type=Path,
        nargs=2,
        metavar=("THEIRS", "OURS"),
        help="folders with built `scale` and `watchpost` programs. Nothing is "
        "compiled, and the commit only names a column",
    )
    options = parser.parse_args()
    chosen = set(options.only.split(","))
    if not chosen <= set(PARTS):
        parser.error(f"--only takes {', '.join(PARTS)}")
    if options.rounds < 1 or options.instances < 1000 or options.instances % 1000:
        parser.error(
            "--rounds must be positive, and --instances a positive multiple of 1000"
        )

    needs_server = chosen != {"embedded"}
    their_programs, our_programs = options.built or (None, None)
    theirs = prepare(lambda: checkout(options.commit), their_programs, needs_server)
    ours = prepare(lambda: ROOT, our_programs, needs_server)
    flags = [f"--instances={options.instances}"] + ["--unique"] * options.unique
    seen: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="watchpost-") as folder:
        snapshot = Path(folder, "catalog.snap")
        if needs_server:
            # Every later release reads what an earlier one saved.
            subprocess.check_output([theirs.bench, *flags, f"--save={snapshot}"])
        parts = [part for part in PARTS if part in chosen]
        for part in parts * options.rounds:
            for before, now in one_round(part, [theirs, ours], flags, snapshot):
                if before.figure != now.figure:
                    raise Failure("build both `scale`s from this benches/scale.rs")
                both = f"{before.value:,.2f} there, {now.value:,.2f} here"
                print(f"{now.figure}, in {now.unit}: {both}", file=sys.stderr)
                seen[now.figure, now.unit].append((before.value, now.value))

    print(f"| figure | {options.commit} | here | unit | ratio |\n|---|--:|--:|---|--:|")
    for (figure, unit), pairs in seen.items():
        old, new = map(statistics.median, zip(*pairs))
        print(f"| {figure} | {old:,.2f} | {new:,.2f} | {unit} | {old / new:.2f}x |")
    return 0


if __name__ == "__main__":
    run_main(main)
