"""The programs that the benchmark traces, and how it times a command."""
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence, Union

ROOT = Path(__file__).resolve().parent.parent
Command = Sequence[Union[str, Path]]

PYTHON = """
import json, re, sys
rows = [{"id": i, "name": "row %d" % i, "tags": [i % 7, str(i)]} for i in range(int(sys.argv[1]))]
rows = json.loads(json.dumps(rows))
rows.sort(key=lambda row: row["name"][::-1])
print(sum(len(re.sub(r"[0-4]+", "x", row["name"])) for row in rows))
"""
SQL = """
create table t(id integer primary key, name text, n integer);
with recursive c(i) as (select 1 union all select i + 1 from c where i < {})
insert into t select i, 'row ' || (i * 7919 % 1000), i * 31 % 977 from c;
create index by_name on t(name);
select count(*), max(s) from (select name, sum(n) as s from t group by name);
"""
PERL = """
my %seen;
while (<>) { $seen{lc $1}++ while /(\\w+)/g }
print join(" ", (sort keys %seen)[0..3]), "\\n";
"""
JQ = """
[range({}) | {{id: ., name: "row \\(. * 7919 % 1000)", tags: [. % 7, tostring]}}]
| group_by(.name) | map({{name: .[0].name, sum: (map(.id) | add)}}) | tojson | length
"""
AWK = """
{ for (i = 1; i <= NF; i++) { word = tolower($i); gsub(/[^a-z]/, "", word); seen[word]++ } }
END { for (word in seen) count++; print count }
"""
BASH = """
declare -A seen
for ((i = 0; i < {}; i++)); do word=w$((i * 7919 % 1000)); seen[${{word/1/x}}]+=.; done
echo ${{#seen[@]}}
"""


@dataclass
class Run:
    seconds: float
    megabytes: float  # peak resident memory
    cpu_seconds: float


def run_once(command: Command) -> Run:
    """Runs a command with its output thrown away."""
    with tempfile.TemporaryFile() as messages:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                                 stderr=messages)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = status
        if status:
            messages.seek(0)
            raise SystemExit(f"{command} failed:\n{messages.read().decode(errors='replace')}")
    return Run(seconds, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)


def best(command: Command, budget: float = 2.0, most: int = 9) -> float:
    """The least wall time of as many runs as start within the budget."""
    times = [run_once(command).seconds]
    while sum(times) < budget and len(times) < most:
        times.append(run_once(command).seconds)
    return min(times)


def output(command: Command) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def facts(command: Command) -> dict[str, str]:
    """The `key: value` lines that a command prints."""
    pairs = (line.partition(": ") for line in output(command).splitlines())
    return {key: value for key, _, value in pairs}


def compile_program(name: str, folder: Path) -> Path:
    source = next((ROOT / "bench/programs").glob(f"{name}.*"))
    compiler = ["g++", "-O2", "-pthread"] if source.suffix == ".cpp" else ["gcc", "-O1"]
    output([*compiler, source, "-o", folder / name])
    return folder / name


def header_text(folder: Path, size: int) -> Path:
    """Real text: the start of the system's Linux headers, end to end."""
    path = folder / f"text-{size}"
    headers = sorted(Path("/usr/include/linux").rglob("*.h"))
    path.write_bytes(b"".join(header.read_bytes() for header in headers)[:size])
    return path


def compile_command(folder: Path, source: str) -> Command:
    unit = folder / "unit.i"
    output(["gcc", "-E", "-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/include", ROOT / source,
            "-o", unit])
    cc1 = output(["gcc", "-print-prog-name=cc1"]).strip()
    return [cc1, "-quiet", "-O2", "-fpreprocessed", unit, "-o", "/dev/null"]


def tuned(folder: Path) -> dict[str, Command]:
    return {
        "python3": ["/usr/bin/python3", "-c", PYTHON, "15000"],
        "cc1": compile_command(folder, "decoder/stack/merge.c"),
        "gzip": ["gzip", "-c", header_text(folder, 4_000_000)],
        "sqlite3": ["sqlite3", ":memory:", SQL.format(25000)],
        "bash": ["bash", "-c", BASH.format(7000)],
        "threads": [compile_program("threads", folder), "10000"],
        "fib": [compile_program("fib", folder), "32"],
    }


def held_out(folder: Path) -> dict[str, Command]:
    """Never used while tuning."""
    return {
        "perl": ["perl", "-e", PERL, header_text(folder, 1_200_000)],
        "xz": ["xz", "-c", "-3", header_text(folder, 1_500_000)],
        "jq": ["jq", "-n", JQ.format(1800)],
        "mawk": ["mawk", AWK, header_text(folder, 4_000_000)],
    }
