#!/usr/bin/env python3
"""Times `pttrace tui` on a recording, through a pseudo-terminal of 50 rows.

A key is answered when the screen first changes, and done at the last change before a pause.
"""
import argparse
import os
import pty
import select
import subprocess
import termios
import time

PAUSE = 0.4
DOWN, PAGE_DOWN, END, HOME, BACK = "j", " ", "\033OF", "\033OH", "\177"
WHILE_READING = "RsGllTjG"
KEYS = [
    "l", "l", "T", PAGE_DOWN, PAGE_DOWN, "u", "n", "u", PAGE_DOWN, END, HOME, "E", END, BACK,
    "E", END, "C", "R", "s", DOWN, "g", "E", "T", BACK, BACK, "d", "\r", BACK, "I", "t", "G",
]


def changes(terminal: int, start: float, pause: float) -> list[float]:
    """When output came, in seconds from @start, until there is none for @pause."""
    times = []
    while select.select([terminal], [], [], pause)[0]:
        os.read(terminal, 1 << 16)
        times.append(time.monotonic() - start)
    return times


def press(terminal: int, key: str, pause: float) -> list[float]:
    start = time.monotonic()
    os.write(terminal, key.encode())
    if not select.select([terminal], [], [], 2)[0]:
        return []
    return changes(terminal, start, pause)


def browse(command: list[str], keys_while_reading: bool) -> None:
    terminal, inside = pty.openpty()
    termios.tcsetwinsize(inside, (50, 140))
    start = time.monotonic()
    browser = subprocess.Popen(command, stdin=inside, stdout=inside,
                               env=os.environ | {"TERM": "xterm"})
    select.select([terminal], [], [])
    first = time.monotonic() - start
    if keys_while_reading:
        waits = []
        for key in WHILE_READING * 3:
            changes(terminal, start, 0.02)
            waits += press(terminal, key, 0)[:1]
        print(f"slowest answer while reading: {max(waits) * 1000:.0f} ms")
    else:
        read = changes(terminal, start, 3)[-1]
        print(f"first screen: {first * 1000:.0f} ms\nwhole recording read: {read:.2f} s")
        answers = [(times, key) for key in KEYS if (times := press(terminal, key, PAUSE))]
        for index, what in ((0, "answer"), (-1, "finish")):
            wait, key = max((times[index], key) for times, key in answers)
            print(f"slowest {what}: {wait * 1000:.0f} ms, to {key!r}")
    os.write(terminal, b"q")
    changes(terminal, start, PAUSE)
    memory = os.wait4(browser.pid, 0)[2].ru_maxrss
    if not keys_while_reading:
        print(f"peak memory: {memory / 1024:.0f} MB")
    os.close(terminal)
    os.close(inside)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording")
    parser.add_argument("--pttrace", default="build/pttrace")
    args = parser.parse_args()
    start = time.monotonic()
    subprocess.run([args.pttrace, "report", args.recording], check=True, capture_output=True)
    print(f"report: {time.monotonic() - start:.2f} s")
    for keys_while_reading in (False, True):
        browse([args.pttrace, "tui", args.recording], keys_while_reading)


if __name__ == "__main__":
    main()
