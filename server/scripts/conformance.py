#!/usr/bin/env python3
"""Starts a server, replays the cases recorded from Consul against it, and stops it with SIGTERM.

Fails if any case fails, or if the server does not exit cleanly.
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from harness import ROOT, Failure, find_server, option_parser, run_main, watchpost

CONFORMANCE = ROOT / "server" / "tests" / "conformance"


def main() -> int:
    parser = option_parser(__doc__, tools=False)
    parser.add_argument("files", nargs="*", type=Path, metavar="CASEFILE", help="default: all")
    options = parser.parse_args()
    files = options.files or sorted(CONFORMANCE.glob("cases/*.json"))
    if not files:
        raise Failure(f"there are no cases in {CONFORMANCE / 'cases'}")
    with watchpost(find_server(options.server)) as server:
        replay = [sys.executable, CONFORMANCE / "replay.py", f"http://{server.address}", *files]
        return subprocess.run(replay).returncode


if __name__ == "__main__":
    run_main(main)
