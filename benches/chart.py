#!/usr/bin/env python3
"""Draws the ratios to go-memdb as an SVG bar chart, from the file that `compare.py --json` saves."""

from __future__ import annotations

import argparse
import json
import math
import sys
from pathlib import Path

from compare import THEM, US, Line, median

LABELS = {
    "get": "Get",
    "hit": "Get, with random keys",
    "miss": "Get an absent key",
    "list10": "List 10 rows",
    "list100": "List 100 rows",
    "scan": "Scan 100 rows",
    "commit1": "Update one row",
    "rekey": "Update an indexed key",
    "batch": "Update in batches",
    "churn": "Insert or delete one row",
    "fill": "Insert in batches",
    "load": "Load",
    "memory_heap": "Memory",
    "watchget": "Watched gets",
    "fanout": "Wake 10,000 waiters",
}
WIDTH, LEFT, RIGHT, TOP, ROW = 660, 180, 50, 44, 28


def parse(saved: str) -> list[Line]:
    lines = []
    for number, line in enumerate(saved.splitlines(), start=1):
        if not line.strip():
            continue
        try:
            lines.append(json.loads(line))
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number} is not one JSON value: {error.msg}") from error
    return lines


def ratios(lines: list[Line]) -> dict[str, float]:
    found = {}
    for name, label in LABELS.items():
        theirs, ours = median(lines, THEM, name), median(lines, US, name)
        if not theirs or not ours:
            raise ValueError(f"it lacks `{name}` for one side; run compare.py without --only")
        found[label] = theirs / ours
    return found


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def draw(bars: dict[str, float], rows: int) -> str:
    unit = (WIDTH - LEFT - RIGHT) / math.ceil(max(bars.values()))
    bottom = TOP + ROW * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 32}" '
        'font-family="sans-serif" font-size="14" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(WIDTH / 2, 24, f"Times better than go-memdb, at {rows:,.0f} rows", "middle"),
    ]
    for number, (label, ratio) in enumerate(bars.items()):
        y = TOP + ROW * number
        parts += [
            text(LEFT - 10, y + 15, label, "end"),
            f'<rect x="{LEFT}" y="{y}" width="{ratio * unit:.0f}" height="20" fill="#3b78b5"/>',
            text(LEFT + ratio * unit + 6, y + 15, f"{ratio:.1f}x"),
        ]
    parts += [
        f'<path d="M{LEFT + unit:.0f} {TOP - 6}V{bottom}" stroke="#222" stroke-dasharray="4 3"/>',
        text(LEFT + unit, bottom + 18, "go-memdb", "middle"),
        "</svg>",
    ]
    return "\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the saved JSON lines")
    results: Path = parser.parse_args().results
    try:
        lines = parse(results.read_text(encoding="utf-8-sig"))
        print(draw(ratios(lines), lines[0]["rows"]))
    except (KeyError, TypeError):
        sys.exit(f"error: {results}: it is not what `compare.py --json` saves")
    except (OSError, ValueError) as error:
        sys.exit(f"error: {results}: {error}")


if __name__ == "__main__":
    main()
