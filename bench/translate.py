#!/usr/bin/env python3
"""Measures the translate engine: its slowdown, the cost of a call, start-up, and its ranking."""
import argparse
import csv
import os
import re
import statistics
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Callable

import workloads
from workloads import ROOT, Command, best, output

RANKED = {
    "words.c": ["gcc", "-O2"],
    "shapes.cpp": ["g++", "-O2"],
    "records.rs": ["rustc", "-O"],
    "orders.go": ["go", "build"],
}


class Bench:
    def __init__(self, pttrace: Path, folder: Path, runs: int) -> None:
        self.pttrace, self.folder, self.runs = pttrace, folder, runs
        self.recording = folder / "translate.data"

    def record(self, command: Command, *options: str) -> Command:
        return [self.pttrace, "record", "--engine", "translate", "--max-size", "32G", *options,
                "-o", self.recording, "--", *command]

    def time_recording(self, command: Command, *options: str) -> float:
        """Deleting the last run's file is no part of recording."""
        times = []
        for _ in range(self.runs):
            self.recording.unlink(missing_ok=True)
            times.append(workloads.run_once(self.record(command, *options)).seconds)
        return min(times)

    def calls(self) -> int:
        return int(workloads.facts([self.pttrace, "info", self.recording])["call instructions"])

    def slowdown(self, programs: dict[str, Command]) -> None:
        print("| Program | Untraced | Calls | Every call timed | `--timing coarse` "
              "| Bytes a call |\n|---|---|---|---|---|---|")
        rows = []
        for name, command in programs.items():
            alone = best(command, 10, self.runs)
            coarse = self.time_recording(command, "--timing", "coarse") / alone
            timed = self.time_recording(command) / alone
            calls = self.calls()
            rows.append((timed, coarse, self.recording.stat().st_size / calls))
            print(f"| {name} | {alone:.2f} s | {calls / 1e6:.0f} M | {timed:.2f}x | {coarse:.2f}x "
                  f"| {rows[-1][2]:.1f} |", flush=True)
        timed, coarse, size = map(statistics.geometric_mean, zip(*rows))
        print(f"| geometric mean | | | {timed:.2f}x | {coarse:.2f}x | {size:.1f} |")

    def tuned(self) -> None:
        text = workloads.header_text(self.folder, 4_000_000)
        self.slowdown({
            "python3": ["/usr/bin/python3", "-c", workloads.PYTHON, "600000"],
            "sqlite3": ["sqlite3", ":memory:", workloads.SQL.format(1_300_000)],
            "perl": ["perl", "-e", workloads.PERL, *[text] * 14],
            "gzip": ["gzip", "-c", *[text] * 12],
            "cc1": workloads.compile_command(self.folder, str(self.large_source())),
        })

    def large_source(self) -> Path:
        source = self.folder / "unit.c"
        body = (ROOT / "bench/programs/ranking/words.c").read_text()
        names = "word|buckets|root|state|next_random|make_word|hash|insert|count|walk|hot_spot|main"
        source.write_text("".join(re.sub(rf"\b({names})\b", rf"\g<1>{i}", body)
                                  for i in range(70)))
        return source

    def untuned(self) -> None:
        text = workloads.header_text(self.folder, 4_000_000)
        self.slowdown({
            "xz": ["xz", "-c", "-3", text, text],
            "bash": ["bash", "-c", "for ((i = 0; i < 500000; i++)); do x=${i/1/2}; done"],
            "sort": ["sort", "--parallel=1", *[text] * 12],
            "clang": ["clang", "-O2", "-c", "-o", "/dev/null", self.large_source()],
        })

    def call(self) -> None:
        fib = workloads.compile_program("fib", self.folder)
        command: Command = [fib, "35"]
        alone = best(command)
        ours = (self.time_recording(command) - alone) / self.calls()
        size = self.recording.stat().st_size / self.calls()
        data = self.folder / "uftrace.data"
        theirs = (best(["uftrace", "record", "-d", data, "-P", ".", "--no-libcall", "--no-event",
                        *command], 5, self.runs) - alone) / self.calls()
        print(f"A call of fib adds {ours * 1e9:.1f} ns and {size:.1f} bytes; under uftrace, "
              f"{theirs * 1e9:.0f} ns, or {theirs / ours:.1f} times as much.")
        threads = workloads.compile_program("busy", self.folder)
        one, two = (self.time_recording([threads, count]) for count in "12")
        print(f"Two busy threads take {two / one:.2f} times as long as one, on "
              f"{len(os.sched_getaffinity(0))} cores that the recorder shares.")

    def start(self) -> None:
        source, hello = self.folder / "hello.c", self.folder / "hello"
        source.write_text('#include <stdio.h>\nint main(void) { puts("hello"); }\n')
        output(["gcc", "-O2", source, "-o", hello])
        tree = best([self.pttrace, "--engine", "translate", "-o", self.recording, "--", hello])
        python = best(self.record(["/usr/bin/python3", "-c", "pass"]))
        print(f"`pttrace -- ./hello` takes {tree * 1e3:.0f} ms, and recording `python3 -c pass` "
              f"{python * 1e3:.0f} ms.")

    def sampled_shares(self, program: Path) -> Counter[str]:
        data = self.folder / "perf.data"
        output(["perf", "record", "-q", "-e", "cpu-clock:u", "-F", "10000", "-o", data, program])
        times: Counter[str] = Counter()
        for line in output(["perf", "script", "-i", data, "--no-demangle", "-F",
                            "ip,sym,dso"]).splitlines():
            name, _, module = line.strip().partition(" ")[2].rpartition(" (")
            times[key_of(name, Path(module[:-1]).name, program)] += 1
        return times

    def traced_shares(self, program: Path) -> Counter[str]:
        output(self.record([program]))
        times: Counter[str] = Counter()
        table = output([self.pttrace, "report", "--all", "--demangle", "no", "--format", "tsv",
                        self.recording])
        for row in csv.DictReader(table.splitlines(), delimiter="\t"):
            work = int(row["self_ns"] or 0) - int(row.get("self_off_cpu_ns") or 0)
            times[key_of(row["function"], row["module"], program)] += max(work, 0)
        return times

    def ranking(self) -> None:
        print("| Program | Shared with perf | Place of the hot spot |\n|---|---|---|")
        shares = []
        for name, compiler in RANKED.items():
            source, program = ROOT / "bench/programs/ranking" / name, self.folder / "ranked"
            subprocess.run([*compiler, "-o", program, source], check=True)
            sampled, traced = self.sampled_shares(program), self.traced_shares(program)
            shares.append(sum(min(count / sampled.total(), traced[key] / traced.total())
                              for key, count in sampled.items()))
            functions = [key for key, _ in traced.most_common() if ".so" not in key]
            place = 1 + [key.endswith("hot_spot") for key in functions].index(True)
            print(f"| {name} | {shares[-1]:.0%} | {place} |", flush=True)
        print(f"| mean | {statistics.mean(shares):.0%} | |")


def key_of(function: str, module: str, program: Path) -> str:
    """perf and pttrace choose differently among a library's aliases, so it counts as a whole."""
    return re.sub(r"(\.(cold|part|isra|constprop|llvm|abi0)[.\d]*)+$", "", function) \
        if module == program.name else module


def main() -> None:
    parts: dict[str, Callable[[Bench], None]] = {
        "tuned": Bench.tuned, "untuned": Bench.untuned, "call": Bench.call, "start": Bench.start,
        "ranking": Bench.ranking,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--pttrace", type=Path, default=ROOT / "build/pttrace")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts or parts:
            parts[part](Bench(options.pttrace.resolve(), Path(folder), options.runs))
            print()


if __name__ == "__main__":
    main()
