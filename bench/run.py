"""Times pttrace beside perf, libipt and uftrace, and prints Markdown tables."""
import argparse
import os
import pty
import select
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Iterable

import workloads
from workloads import ROOT, Command, compile_program, facts, run_once

# What each of our commands is compared with.
RIVALS = {
    "info / libipt": ("info", "libipt"),
    "report / libipt": ("report", "libipt"),
    "report / perf": ("report", "perf report"),
    "tree / perf": ("tree", "perf call-trace"),
    "events / perf": ("events", "perf branches"),
}
PARALLEL = ("report", "graph", "tree")
# These are recorded without CYC packets too; with --full, all are.
BOTH_TIMINGS = ("python3", "threads")
COMMANDS = """
info
summary
tree
tree -t 10us
tree --srcline
tree --inline
tree --fold
tree --last 20
tree --diff {}
events
events --format json
graph
graph --percent-limit 1
report
report --diff {}
slowest
export --format perfetto -o /dev/null
export --format chrome -o /dev/null
export --format folded -o /dev/null
export --format html -o /dev/null
"""


def best(command: Command) -> float:
    return workloads.best(command, budget=0.7, most=5)


def table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    columns = list(header)
    print(f"\n## {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f}" if seconds >= 0.01 else f"{seconds * 1000:.1f}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 3 else f"{ratio:.1f}"


def with_means(rows: dict[str, list[float]]) -> dict[str, list[float]]:
    return {**rows, "**Geometric mean**": list(map(geometric_mean, zip(*rows.values())))}


class Bench:
    def __init__(self, build: Path, folder: Path, only: list[str], is_full: bool) -> None:
        self.build, self.folder, self.only, self.is_full = build, folder, only, is_full
        self.pttrace = build / "pttrace"
        self.recorded: dict[str, Path] = {}

    def record_command(self, name: str, engine: str, command: Command, *options: str) -> Command:
        return [self.pttrace, "record", "--engine", engine, *options, "-o",
                self.folder / f"{name}.data", "--", *command]

    def record(self, name: str, engine: str, command: Command, *options: str) -> Path:
        if name not in self.recorded:
            run_once(self.record_command(name, engine, command, *options))
            self.recorded[name] = self.folder / f"{name}.data"
            os.sync()  # or the first view competes with the writing of the file
        return self.recorded[name]

    def programs(self) -> dict[str, Command]:
        programs = {**workloads.tuned(self.folder), **workloads.held_out(self.folder)}
        return {name: command for name, command in programs.items()
                if not self.only or name in self.only}

    def pt_traces(self) -> dict[str, Path]:
        traces = {}
        for name, command in self.programs().items():
            traces[name] = self.record(name, "emulate", command)
            if self.is_full or name in BOTH_TIMINGS:
                traces[f"{name}, no CYC"] = self.record(f"{name}-coarse", "emulate", command,
                                                        "--timing", "coarse")
        return traces

    def view(self, name: str, trace: Path, *options: str, threads: int = 1) -> Command:
        scope = [] if name == "info" else ["--all"]
        return [self.pttrace, name, f"-j{threads}", *scope, *options, trace]

    def calls(self, trace: Path) -> int:
        return int(facts([self.pttrace, "info", trace])["call instructions"])

    def time_rivals(self, trace: Path) -> dict[str, float]:
        """In CPU time, which is no more than they would take alone."""
        libipt = facts([self.build / "bench/bench_blocks", trace])
        ours = facts([self.pttrace, "info", "-j1", trace])
        if int(ours["gaps"]) or int(libipt["errors"]) or any(
                libipt[key] != ours[key] for key in ("call instructions", "return instructions")):
            raise SystemExit(f"the decoders disagree on {trace}: {ours} {libipt}")
        perf = {"perf report": ["report", "--itrace=c", "--stdio"],
                "perf call-trace": ["script", "--call-trace"],
                "perf branches": ["script", "--itrace=cr"]}
        return {"libipt": float(libipt["seconds"]),
                **{name: run_once(["perf", *words, "-i", trace]).cpu_seconds
                   for name, words in perf.items()}}

    def decoding(self) -> None:
        traces = self.pt_traces()
        results = {label: {name: best(self.view(name, trace))
                           for name in ("info", "report", "tree", "events")}
                   for label, trace in traces.items()}
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 2)) as pool:
            for row, rivals in zip(results.values(), pool.map(self.time_rivals, traces.values())):
                row.update(rivals)
        ratios = with_means({label: [row[theirs] / row[ours] for ours, theirs in RIVALS.values()]
                             for label, row in results.items()})
        table("Decoding: times as fast", ["Trace", *RIVALS],
              ([label, *map(times, row)] for label, row in ratios.items()))
        table("Decoding: milliseconds",
              ["Trace", "MB", "Million calls", *next(iter(results.values()))],
              ([label, f"{traces[label].stat().st_size / 1e6:.1f}",
                f"{self.calls(traces[label]) / 1e6:.2f}", *map(milliseconds, row.values())]
               for label, row in results.items()))

    def gain(self, name: str, trace: Path) -> float:
        return best(self.view(name, trace)) / best(self.view(name, trace, threads=2))

    def serial_share(self, name: str, trace: Path) -> float:
        spent = facts([self.build / "bench/bench_serial", name, trace])
        return 1 - int(spent["parallel ns"]) / int(spent["cpu ns"])

    def threads(self) -> None:
        traces = {label: trace for label, trace in self.pt_traces().items() if "," not in label}
        rows = with_means({label: [*(self.gain(name, trace) for name in PARALLEL),
                                   *(self.serial_share(name, trace) for name in PARALLEL)]
                           for label, trace in traces.items()})
        table("Threads", ["Trace", *(f"{name}, -j2 / -j1" for name in PARALLEL),
                          *(f"{name}, serial" for name in PARALLEL)],
              ([label, *map(times, row[:3]), *(f"{share:.1%}" for share in row[3:])]
               for label, row in rows.items()))
        share = mean(rows["**Geometric mean**"][3:])
        print(f"\nBy Amdahl's law, a serial share of {share:.1%} allows "
              f"{1 / (share + (1 - share) / 16):.1f} times one thread's speed on 16 cores.")

    def call_logs(self) -> None:
        programs = self.programs()
        rows = {}
        for name in ("python3", "cc1", "sqlite3", "threads", "fib", "jq"):
            if name in programs:
                trace = self.record(f"{name}-translate", "translate", programs[name])
                millions = self.calls(trace) / 1e6
                rows[name] = [millions / best(self.view(view, trace, threads=threads))
                              for view in PARALLEL for threads in (1, 2)]
        table("Reading `translate` recordings: million calls a second",
              ["Program", *(f"{view} -j{threads}" for view in PARALLEL for threads in (1, 2))],
              ([name, *(f"{rate:.0f}" for rate in row)] for name, row in with_means(rows).items()))

    def time_browser(self, trace: Path) -> float:
        """Until it has read the trace: the last time that it draws."""
        ours, theirs = pty.openpty()
        start = end = time.perf_counter()
        with subprocess.Popen(self.view("tui", trace), stdin=theirs, stdout=theirs, stderr=theirs,
                              env={**os.environ, "TERM": "xterm"}):
            while select.select([ours], [], [], 1)[0]:
                os.read(ours, 65536)
                end = time.perf_counter()
            os.write(ours, b"q")
        os.close(ours)
        os.close(theirs)
        return end - start

    def time_commands(self, trace: Path) -> dict[str, float]:
        lines = {line.replace("{}", "SAME"): [word.format(trace) for word in line.split()]
                 for line in COMMANDS.strip().splitlines()}
        return {
            "library": best([self.build / "bench/bench_iterate", trace]),
            **{line: best(self.view(words[0], trace, *words[1:])) for line, words in lines.items()},
            "tree, default scope": best([self.pttrace, "tree", "-j1", trace]),
            "tui": self.time_browser(trace),
            "archive": best([self.pttrace, "archive", "-o", self.folder / "tar", trace]),
        }

    def commands(self) -> None:
        columns = [self.time_commands(trace) for trace in (
            self.record("hello", "emulate", [compile_program("fib", self.folder)]),
            self.record("python3", "emulate", workloads.tuned(self.folder)["python3"]))]
        table("Each command: milliseconds", ["Command", "hello", "python3"],
              ([name, *(milliseconds(column[name]) for column in columns)] for name in columns[0]))

    def uftrace(self) -> None:
        fib = compile_program("fib", self.folder)
        command: Command = [fib, "32"]
        theirs = self.folder / "uftrace.data"
        record = self.record_command("beside", "translate", command)
        seconds = [best(record), best(["uftrace", "record", "-P", ".", "-d", theirs, *command])]
        trace = self.folder / "beside.data"
        sizes = [trace.stat().st_size, sum(file.stat().st_size for file in theirs.iterdir())]
        rows = {
            "record, ms": [1000 * each for each in seconds],
            "file, MB": [size / 1e6 for size in sizes],
            "report, ms": [1000 * best([self.pttrace, "report", "-j1", trace]),
                           1000 * best(["uftrace", "report", "-d", theirs])],
            "tree and replay, ms": [1000 * best([self.pttrace, "tree", "-j1", trace]),
                                    1000 * best(["uftrace", "replay", "-d", theirs])],
        }
        table("Beside uftrace: fib(32)", ["", "pttrace", "uftrace", "Ratio"],
              ([name, f"{ours:,.0f}", f"{other:,.0f}", f"{other / ours:.1f}"]
               for name, (ours, other) in rows.items()))
        engines = ["translate", "emulate", *(["ftrace"] if os.geteuid() == 0 else [])]
        table("pttrace -- ./hello", ["Engine", "ms"],
              ([engine, milliseconds(best([self.pttrace, "--engine", engine, "-o",
                                           self.folder / "start.data", "--", fib]))]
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
        views = [("report", 1), ("report", 2), ("tree", 2)]
        rows = []
        for engine in ("emulate", "translate"):
            for repeats in ("5", "50"):
                trace = self.record(f"{engine}-{repeats}", engine, [fib, "30", repeats])
                runs = [run_once(self.view(name, trace, threads=count)) for name, count in views]
                rows.append([engine, f"{trace.stat().st_size / 1e6:,.0f}",
                             f"{self.calls(trace) / 1e6:.0f}",
                             *(f"{run.seconds:.2f} s, {run.megabytes:.0f} MB" for run in runs),
                             milliseconds(self.first_screen(trace))])
                trace.unlink()
        table("Scale", ["Engine", "Trace, MB", "Million calls",
                        *(f"{name} -j{count}" for name, count in views), "First screen, ms"], rows)

    def translate(self) -> None:
        print("\n## Recording with `translate`\n", flush=True)
        subprocess.run([sys.executable, ROOT / "bench/translate.py", "--pttrace", self.pttrace,
                        "--runs", "3" if self.is_full else "1"], check=True)

    def engines(self) -> None:
        print("\n## Other engines\n", flush=True)
        scripts = ["python.py", "probes.py"] if os.geteuid() == 0 else ["python.py"]
        for script in scripts:
            subprocess.run([sys.executable, ROOT / "bench" / script, self.pttrace], check=True)
        subprocess.run([self.build / "bench/bench_drain"], check=True)


def main() -> None:
    parts = ["decoding", "threads", "call-logs", "commands", "scale", "uftrace", "translate",
             "engines"]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--only", action="append", default=[], metavar="PROGRAM",
                        help="in the first three parts, only this program; may be repeated")
    parser.add_argument("--full", dest="is_full", action="store_true",
                        help="every program with both kinds of timing, and more runs")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    if set(arguments.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    folder = Path(tempfile.mkdtemp(prefix="pttrace-bench-"))
    os.environ.setdefault("RUSTUP_HOME", str(Path.home() / ".rustup"))
    os.environ["HOME"] = str(folder)  # for the build-id cache
    try:
        bench = Bench(arguments.build.resolve(), folder, arguments.only, arguments.is_full)
        for part in arguments.parts or parts:
            start = time.monotonic()
            getattr(bench, part.replace("-", "_"))()
            print(f"{part} took {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
