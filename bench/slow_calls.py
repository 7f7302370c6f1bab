#!/usr/bin/env python3
"""Measures `record -t`: memory and file size on a busy redis, and the filter's speed."""
import argparse
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable

import workloads
from workloads import ROOT, Command, output

ROWS = 10


def resident_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024


def commands_served(socket: Path) -> int:
    statistics = output(["redis-cli", "-s", socket, "info", "stats"])
    return int(re.findall(r"total_commands_processed:(\d+)", statistics)[0])


def watch(recorder: int, server: int, socket: Path, recording: Path, seconds: float) -> None:
    print("| Seconds | Commands served | Memory of pttrace | Memory of redis | File |\n"
          "|---|---|---|---|---|")
    for row in range(1, ROWS + 1):
        time.sleep(seconds / ROWS)
        print(f"| {row * seconds / ROWS:.0f} | {commands_served(socket) / 1e6:.1f} M "
              f"| {resident_megabytes(recorder):.1f} MB | {resident_megabytes(server):.1f} MB "
              f"| {recording.stat().st_size / 1e3:.0f} kB |", flush=True)


def redis(pttrace: Path, folder: Path, seconds: float) -> None:
    socket, recording = folder / "redis.sock", folder / "redis.data"
    started: list[subprocess.Popen[bytes]] = []

    def start(command: Command) -> subprocess.Popen[bytes]:
        started.append(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL))
        return started[-1]

    try:
        server = start(["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""])
        while not socket.exists() and server.poll() is None:
            time.sleep(0.05)
        start(["redis-benchmark", "-s", socket, "-t", "set,get", "-r", "1000", "-P", "8", "-l"])
        recorder = start([pttrace, "record", "--engine", "translate", "-t", "1ms", "-o", recording,
                          "-p", str(server.pid)])
        watch(recorder.pid, server.pid, socket, recording, seconds)
    finally:
        for process in reversed(started):
            process.send_signal(signal.SIGTERM)
            process.wait()


def own_cpu_seconds(command: Command) -> float:
    """Of the process itself, without its children."""
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    nanoseconds = int(Path(f"/proc/{child.pid}/schedstat").read_text().split()[0])
    if child.wait():
        raise SystemExit(f"{command} failed")
    return nanoseconds / 1e9


def speed(pttrace: Path, folder: Path, seconds: float) -> None:
    recording = folder / "speed.data"
    record: Command = [pttrace, "record", "--engine", "translate", "-o", recording]
    programs: dict[str, Command] = {
        "fib": [workloads.compile_program("fib", folder), "36"],
        "sqlite3": ["sqlite3", ":memory:", workloads.SQL.format(400_000)],
        "python3": ["/usr/bin/python3", "-c", workloads.PYTHON, "200000"],
    }
    print("| Program | Events | Events a second of pttrace's CPU | Time with `-t 1ms` | without "
          "| File with `-t 1ms` | without |\n|---|---|---|---|---|---|---|")
    for name, command in programs.items():
        full = workloads.best([*record, "--", *command], seconds / 10, 3)
        full_size = recording.stat().st_size
        events = 2 * int(workloads.facts([pttrace, "info", recording])["call instructions"])
        sifting = [*record, "-t", "1ms", "--", *command]
        sifted = workloads.best(sifting, seconds / 10, 3)
        print(f"| {name} | {events / 1e6:.0f} M | {events / own_cpu_seconds(sifting) / 1e6:.0f} M "
              f"| {sifted:.2f} s | {full:.2f} s | {recording.stat().st_size / 1e3:.0f} kB "
              f"| {full_size / 1e6:.0f} MB |", flush=True)


def main() -> None:
    parts: dict[str, Callable[[Path, Path, float], None]] = {"speed": speed, "redis": redis}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--pttrace", type=Path, default=ROOT / "build/pttrace")
    parser.add_argument("--duration", type=float, default=600, metavar="SECONDS",
                        help="how long to record redis")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts or parts:
            parts[part](options.pttrace.resolve(), Path(folder), options.duration)
            print()


if __name__ == "__main__":
    main()
