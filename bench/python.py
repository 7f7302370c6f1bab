#!/usr/bin/env python3
"""Compares what recording adds to each Python call under pttrace and under cProfile.

Times are CPU time, pttrace's own process included, less that of a run with no calls.
"""
import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

WORKLOADS = {
    "Python calls": """
def leaf(): pass
def work(n):
    for _ in range(n): leaf()
""",
    "built-in calls": """
def work(n):
    table = {}
    for _ in range(n // 2): len(table); table.get(0)
""",
    "generator steps": """
def steps(n):
    for i in range(n): yield i
def work(n):
    for _ in steps(n): pass
""",
    "2,000 functions": """
functions = [eval(f"lambda: {i}") for i in range(2000)]
def work(n):
    for _ in range(n // 2000):
        for function in functions: function()
""",
}
START = "import sys; work(int(sys.argv[1]))\n"


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def nanoseconds_per_call(commands: list[list[str]], calls: int, runs: int) -> list[float]:
    """The commands take turns, so that a change in the machine's load falls on them all."""
    rounds = [[cpu_seconds([*command, str(count)]) for command in commands for count in (0, calls)]
              for _ in range(runs)]
    best = [min(times) for times in zip(*rounds)]
    return [(busy - idle) * 1e9 / calls for idle, busy in zip(best[::2], best[1::2])]


def compare(pttrace: str, python: str, calls: int, runs: int, folder: Path) -> None:
    script, recording = str(folder / "work.py"), folder / "work.data"
    commands = [
        [python, script],
        [python, "-m", "cProfile", "-o", str(folder / "work.prof"), script],
        [pttrace, "record", "--engine", "python", "-o", str(recording), "--", python, script],
    ]
    version = subprocess.run([python, "-V"], check=True, capture_output=True, text=True).stdout
    print(f"{version.strip():<20}{'cProfile':>12}{'pttrace':>12}{'ratio':>8}{'bytes':>8}")
    for name, source in WORKLOADS.items():
        Path(script).write_text(source + START)
        alone, profiled, traced = nanoseconds_per_call(commands, calls, runs)
        print(f"{name:<20}{profiled - alone:>9.0f} ns{traced - alone:>9.0f} ns"
              f"{(traced - alone) / (profiled - alone):>8.2f}"
              f"{recording.stat().st_size / calls:>8.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pttrace", help="the path of the program")
    parser.add_argument("pythons", nargs="*", default=[sys.executable], metavar="python")
    parser.add_argument("--calls", type=int, default=2_000_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for python in options.pythons:
            compare(options.pttrace, python, options.calls, options.runs, Path(folder))


if __name__ == "__main__":
    main()
