#!/usr/bin/env python3
"""probes.py PTTRACE [--quick]: what the ftrace engine costs, beside perf record and ltrace.

Needs root, gcc, objdump, perf and ltrace."""
import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

TRACEFS = Path("/sys/kernel/tracing")
GROUP = f"probes_bench_{os.getpid()}"
FUNCTIONS = 2000

# It times itself, so that no tracer's set-up counts. Without an argument it waits for input.
FIB = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

__attribute__((noipa)) long fib(int n)
{
    return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

static double now(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    double wall = now(CLOCK_MONOTONIC), cpu = now(CLOCK_THREAD_CPUTIME_ID);

    if (argc < 2) {
        puts("ready");
        fflush(stdout);
        return getchar() != EOF;
    }
    fib(atoi(argv[1]));
    printf("%f %f\n", now(CLOCK_MONOTONIC) - wall, now(CLOCK_THREAD_CPUTIME_ID) - cpu);
}
"""


def run(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def build(name: str, source: str) -> str:
    Path(f"{name}.c").write_text(source)
    run("gcc", "-O2", "-fno-optimize-sibling-calls", f"{name}.c", "-o", name)
    return str(Path(name).resolve())


def calls_of(n: int) -> int:
    before, count = 1, 1
    for _ in range(n - 1):
        before, count = count, before + count + 1
    return count


def show_cost(title: str, tracer: list[str], fib: str, n: int) -> None:
    runs = [[float(word) for word in run(*tracer, fib, str(n)).split()] for _ in range(3)]
    wall, cpu = (min(times) / calls_of(n) * 1e6 for times in zip(*runs))
    print(f"{title:36} {wall:7.2f} us a call, {cpu:6.2f} us of it in the program's thread")


def recorder(pttrace: str) -> list[str]:
    return [pttrace, "record", "--engine", "ftrace", "-o", "probes.data", "--"]


def instructions(fib: str) -> dict[int, str]:
    """Those of fib(), by address, which in this program is the file offset too."""
    listing = run("objdump", "--no-show-raw-insn", "--disassemble=fib", fib)
    return {int(at, 16): name for at, name in re.findall(r"^ +(\w+):\t(\w+)", listing, re.M)}


def probes_of_pttrace(pttrace: str, fib: str) -> list[int]:
    with subprocess.Popen([*recorder(pttrace), fib], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as waiting:
        assert waiting.stdout
        waiting.stdout.readline()
        defined = (TRACEFS / "uprobe_events").read_text()
    offsets = re.findall(rf"^p:pttrace_{waiting.pid}_\S+ \S+:0x(\w+) sp=", defined, re.M)
    return sorted({int(offset, 16) for offset in offsets} & instructions(fib).keys())


def append_to_probes(line: str) -> None:
    # Truncating this file would delete everyone's probes.
    descriptor = os.open(TRACEFS / "uprobe_events", os.O_WRONLY | os.O_APPEND)
    try:
        os.write(descriptor, f"{line}\n".encode())
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def perf_record(fib: str, offsets: list[int]) -> Iterator[list[str]]:
    append_to_probes("\n".join(f"p:{GROUP}/fib {fib}:{offset:#x}" for offset in offsets))
    try:
        yield ["perf", "record", "-qNB", "-m", "8M", "-o", "perf.data", "--user-regs=sp",
               "-e", f"{GROUP}:fib", "--"]
    finally:
        append_to_probes(f"-:{GROUP}/fib")


def compare_costs(pttrace: str, fib: str, n: int) -> None:
    code = instructions(fib)
    plain = [min(code), *(at for at, name in code.items() if name == "ret")]
    show_cost("pttrace", recorder(pttrace), fib, n)
    for title, offsets in [("the same probes", probes_of_pttrace(pttrace, fib)),
                           ("entry and ret", plain)]:
        with perf_record(fib, offsets) as perf:
            show_cost(f"perf record, {title}", perf, fib, n)
    show_cost("ltrace", ["ltrace", "-L", "-x", "fib", "-o", "/dev/null"], fib, 17)


def count_losses(pttrace: str, fib: str, n: int) -> bool:
    run(*recorder(pttrace), fib, str(n))
    header, *rows = (line.split("\t") for line in
                     run(pttrace, "report", "--format", "tsv", "probes.data").splitlines())
    seen = sum(int(row[header.index("calls")]) for row in rows
               if row[header.index("function")] == "fib")
    gaps = re.findall(r"^gaps: (\d+)", run(pttrace, "info", "probes.data"), re.M)[0]
    size = Path("probes.data").stat().st_size / seen
    print(f"{seen:,} of {calls_of(n):,} calls recorded, {gaps} gaps, {size:.1f} bytes a call")
    return seen == calls_of(n) and gaps == "0"


def wall_time(*command: str) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def time_set_up(pttrace: str) -> None:
    lines = ["volatile int total;", "void f0(int n) { total += n; }"]
    lines += [f"__attribute__((noipa)) void f{i}(int n) {{ if (n > total) f{i - 1}(n); total++; }}"
              for i in range(1, FUNCTIONS)]
    many = build("many", "\n".join([*lines, "int main(void) { f1(1); }"]))
    hello = build("hello", '#include <stdio.h>\nint main(void) { puts("hello"); }')
    for title, command in [
        (f"set-up and teardown, {FUNCTIONS:,} functions", [*recorder(pttrace), many]),
        ("pttrace -- ./hello", [pttrace, "--engine", "ftrace", "--", hello]),
    ]:
        print(f"{title:36} {min(wall_time(*command) for _ in range(5)) * 1000:7.0f} ms")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pttrace", type=Path)
    parser.add_argument("--quick", action="store_true", help="a tenth of the calls")
    options = parser.parse_args()
    pttrace = str(options.pttrace.resolve())
    if os.geteuid():
        parser.error("probes need root")
    if not (TRACEFS / "uprobe_events").exists():
        # perf needs a mount, which the rest of the machine need not see.
        os.execvp("unshare", ["unshare", "--mount", "sh", "-ec",
                              f'mount -t tracefs none {TRACEFS}; test -e {TRACEFS}/uprobe_events;'
                              'exec "$@"', "-", sys.executable, *sys.argv])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["HOME"] = folder  # for the build-id cache
        fib = build("fib", FIB)
        compare_costs(pttrace, fib, 22 if options.quick else 26)
        complete = count_losses(pttrace, fib, 27 if options.quick else 32)
        time_set_up(pttrace)
    return not complete


if __name__ == "__main__":
    sys.exit(main())
