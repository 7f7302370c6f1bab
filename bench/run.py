"""Times pttrace beside perf, libipt and uftrace, and prints Markdown tables."""
import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean
from typing import Callable, Iterable

import workloads
from workloads import ROOT, Command, best, compile_program, facts, run_once

# What each of our commands is compared with.
RIVALS = {
    "info / libipt": ("info", "libipt"),
    "report / libipt": ("report", "libipt"),
    "report / perf": ("report", "perf report"),
    "tree / perf": ("tree", "perf call-trace"),
    "events / perf": ("events", "perf branches"),
    "-j2 / -j1": ("report -j2", "report"),
}


def table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    columns = list(header)
    print(f"\n## {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f}" if seconds >= 0.01 else f"{seconds * 1000:.1f}"


class Bench:
    def __init__(self, build: Path, folder: Path, only: list[str]) -> None:
        self.build, self.folder, self.only = build, folder, only
        self.pttrace = build / "pttrace"

    def record_command(self, name: str, command: Command, *options: str) -> Command:
        return [self.pttrace, "record", "--engine", "emulate", *options, "-o",
                self.folder / f"{name}.data", "--", *command]

    def record(self, name: str, command: Command, *options: str) -> Path:
        run_once(self.record_command(name, command, *options))
        return self.folder / f"{name}.data"

    def view(self, name: str, trace: Path, *options: str, threads: int = 1) -> Command:
        return [self.pttrace, name, f"-j{threads}", "--all", *options, trace]

    def time_decoders(self, trace: Path) -> dict[str, float]:
        libipt = facts([self.build / "bench/bench_blocks", trace])
        ours = facts([self.pttrace, "info", trace])
        if int(ours["gaps"]) or int(libipt["errors"]) or any(
                libipt[key] != ours[key] for key in ("call instructions", "return instructions")):
            raise SystemExit(f"the decoders disagree on {trace}: {ours} {libipt}")
        return {
            "calls": int(ours["call instructions"]),
            "size": trace.stat().st_size,
            "info": best([self.pttrace, "info", "-j1", trace]),
            **{name: best(self.view(name, trace)) for name in ("report", "tree", "events")},
            "report -j2": best(self.view("report", trace, threads=2)),
            "libipt": float(libipt["seconds"]),
            "perf report": best(["perf", "report", "--itrace=c", "--stdio", "-i", trace]),
            "perf call-trace": best(["perf", "script", "--call-trace", "-i", trace]),
            "perf branches": best(["perf", "script", "--itrace=cr", "-i", trace]),
        }

    def compare(self, title: str, programs: dict[str, Command]) -> None:
        results = {}
        for name, command in programs.items():
            for timing, label in (("normal", name), ("coarse", f"{name}, no CYC")):
                if not self.only or name in self.only:
                    print(f"timing {label}", file=sys.stderr)
                    results[label] = self.time_decoders(
                        self.record(name, command, "--timing", timing))
        if not results:
            return
        timed = [key for key in next(iter(results.values())) if key not in ("calls", "size")]
        table(f"{title}: milliseconds", ["Trace", "MB", "Million calls", *timed],
              ([label, f"{row['size'] / 1e6:.1f}", f"{row['calls'] / 1e6:.2f}",
                *(milliseconds(row[key]) for key in timed)] for label, row in results.items()))
        ratios = {label: [row[theirs] / row[ours] for ours, theirs in RIVALS.values()]
                  for label, row in results.items()}
        ratios["**Geometric mean**"] = [geometric_mean(column) for column in zip(*ratios.values())]
        table(f"{title}: times as fast", ["Trace", *RIVALS],
              ([label, *(f"{ratio:.2f}" if ratio < 3 else f"{ratio:.1f}" for ratio in row)]
               for label, row in ratios.items()))

    def decoding(self) -> None:
        self.compare("Decoding", workloads.tuned(self.folder))

    def held_out(self) -> None:
        self.compare("Programs not used for tuning", workloads.held_out(self.folder))

    def commands(self) -> None:
        tiny = self.record("tiny", [compile_program("fib", self.folder)])
        large = self.record("large", workloads.tuned(self.folder)["python3"])
        views: dict[str, Callable[[Path], Command]] = {
            "library": lambda trace: [self.build / "bench/bench_iterate", trace],
            "tree, default scope": lambda trace: [self.pttrace, "tree", "-j1", trace],
            "archive": lambda trace: [self.pttrace, "archive", "-o", self.folder / "tar", trace],
            "perf script --call-trace":
                lambda trace: ["perf", "script", "--call-trace", "-i", trace],
        }

        def add(line: str) -> None:
            name, *options = line.split()
            views[line] = lambda trace: self.view(name, trace, *options)

        for line in ("tree", "tree -t 10us", "tree --srcline", "events", "graph", "report",
                     "slowest", *(f"export --format {form} -o /dev/null"
                                  for form in ("perfetto", "chrome", "folded", "html"))):
            add(line)
        table("Each command: milliseconds", ["Command", "hello", "python3"],
              ([name, *(milliseconds(best(view(trace))) for trace in (tiny, large))]
               for name, view in views.items()))

    def recording(self) -> None:
        fib = compile_program("fib", self.folder)
        command: Command = [fib, "32"]
        theirs = self.folder / "uftrace.data"
        times = [best(self.record_command("fib", command)),
                 best(["uftrace", "record", "-P", ".", "-d", theirs, *command])]
        trace = self.folder / "fib.data"
        sizes = [trace.stat().st_size, sum(file.stat().st_size for file in theirs.iterdir())]
        rows = {
            "record, ms": [time * 1000 for time in times],
            "file, MB": [size / 1e6 for size in sizes],
            "report, ms": [1000 * best([self.pttrace, "report", trace]),
                           1000 * best(["uftrace", "report", "-d", theirs])],
            "tree and replay, ms": [1000 * best([self.pttrace, "tree", trace]),
                                    1000 * best(["uftrace", "replay", "-d", theirs])],
        }
        table("Beside uftrace: fib(32)", ["", "pttrace", "uftrace", "Ratio"],
              ([name, f"{ours:,.0f}", f"{other:,.0f}", f"{other / ours:.1f}"]
               for name, (ours, other) in rows.items()))
        engines = ["emulate", "ftrace"] if os.geteuid() == 0 else ["emulate"]
        table("pttrace -- ./hello", ["Engine", "ms"],
              ([engine, milliseconds(best([self.pttrace, "--engine", engine, "-o",
                                           self.folder / "hello.data", "--", fib]))]
               for engine in engines))

    def first_screen(self, trace: Path) -> float:
        start = time.perf_counter()
        with subprocess.Popen([self.pttrace, "tree", trace], stdout=subprocess.PIPE) as tree:
            assert tree.stdout
            for _ in range(50):
                tree.stdout.readline()
            return time.perf_counter() - start

    def scale(self) -> None:
        fib = compile_program("fib", self.folder)
        rows = []
        for times in ("20", "200"):
            trace = self.record("scale", [fib, "30", times])
            os.sync()  # or the first view competes with the writing of the file
            # On one thread, as the gain from a second one varies from run to run.
            runs = [run_once(self.view(name, trace)) for name in ("report", "tree")]
            calls = int(facts([self.pttrace, "info", trace])["call instructions"])
            rows.append([f"{trace.stat().st_size / 1e6:,.0f}", f"{calls / 1e6:.0f}",
                         *(f"{run.seconds:.2f} s, {run.megabytes:.0f} MB" for run in runs),
                         milliseconds(self.first_screen(trace))])
            trace.unlink()
        table("Scale", ["Trace, MB", "Million calls", "report", "tree", "First screen, ms"], rows)

    def engines(self) -> None:
        print("\n## Other engines\n", flush=True)
        scripts = ["python.py", "probes.py"] if os.geteuid() == 0 else ["python.py"]
        for script in scripts:
            subprocess.run([sys.executable, ROOT / "bench" / script, self.pttrace], check=True)
        subprocess.run([self.build / "bench/bench_drain"], check=True)


def main() -> None:
    parts = ["decoding", "held-out", "commands", "recording", "scale", "engines"]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--only", action="append", default=[], metavar="PROGRAM")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    if set(arguments.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    folder = Path(tempfile.mkdtemp(prefix="pttrace-bench-"))
    os.environ["HOME"] = str(folder)  # for the build-id cache
    try:
        bench = Bench(arguments.build.resolve(), folder, arguments.only)
        for part in arguments.parts or parts:
            getattr(bench, part.replace("-", "_"))()
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
