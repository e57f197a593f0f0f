#!/usr/bin/env python3
"""Times `hetplan status` on a log of a million events from one year, for each binary side by side.

    tests/bench/long_log.py HETPLAN [OLDER_HETPLAN] [--events 1000000] [--keep DIR]

Figures are the CPU time and peak memory of the whole process. The exit status is 1 if the binaries list different
losses, or if the losses change when the log is rotated.
"""
import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import Any

YEAR = 365 * 86400
COMMANDS = ["--since now-1hours", "--since now-7days", "--since now-400days", "500002",
            "--summary --since now-7days", "--summary --since now-400days"]


def events(rng: Random) -> Iterator[dict[str, Any]]:
    for job in count(500_000, 10):
        own = dict(job=str(job), user=f"user{rng.randrange(20)}")
        victims = [dict(job=str(job + at), records=[job + at], user=f"user{rng.randrange(20, 200)}", nodes=f"gpu{rng.randrange(500)}",
                        cpus=8, gpus=rng.randrange(5), for_job=str(job), asked_by=own["user"],
                        message=f"Preempted by {own['user']} - making room for heterogeneous job {job}")
                   for at in range(1, rng.randint(2, 6))]
        if rng.random() < 0.2:
            yield dict(event="declined", **own, cause="No victims would let it start now.") | {"class": "no_fit"}
        yield dict(event="committed", **own, nodes="gpu[1-4]", victims=[it["job"] for it in victims], deadline=0, snapshot="snapshots/0")
        yield from (dict(event="signalled", **it) for it in victims)
        yield from (dict(event="evicted", **it, fate="requeued", ran_s=rng.randrange(20_000)) for it in victims)
        yield dict(event="started", **own, nodes="gpu[1-4]", waited_s=90, submitted_at=0, started_at=rng.randrange(100, 900),
                   wasted=[], idle_cpu_s=rng.randrange(4000), idle_gpu_s=rng.randrange(400))


def write_logs(whole: Path, rotated: Path, length: int) -> None:
    """The rotated log has a file for each month, and all but the last two are compressed."""
    now, stream = int(time.time()), events(Random(0))
    with (whole / "events.jsonl").open("w") as log:
        for month in range(12):
            places = range(month * length // 12, (month + 1) * length // 12)
            name = rotated / ("events.jsonl" + f".{11 - month}" * (month < 11))
            with gzip.open(f"{name}.gz", "wt", 1) if month < 10 else name.open("w") as part:
                for place, event in zip(places, islice(stream, len(places))):
                    line = json.dumps({"time": now - YEAR + place * YEAR // length} | event, separators=(",", ":")) + "\n"
                    log.write(line)
                    part.write(line)


def status(hetplan: Path, state: Path, options: str) -> list[str | Path]:
    return [hetplan, "status", "--state", state, *options.split()]


def measure(command: list[str | Path]) -> str:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, outcome, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(outcome) not in (0, 2):
        raise RuntimeError(f"{command} has failed")
    return "no such option" if outcome else f"{usage.ru_utime + usage.ru_stime:.3f} s, {usage.ru_maxrss // 1024} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hetplan", type=Path, nargs="+")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        whole, rotated = ((args.keep or Path(scratch)) / name for name in ("whole", "rotated"))
        for directory in whole, rotated:
            directory.mkdir(parents=True)
        write_logs(whole, rotated, args.events)
        columns = [(args.hetplan[0], whole), (args.hetplan[0], rotated)] + [(older, whole) for older in args.hetplan[1:]]
        print(f"{'':32}", *(f"{f'{hetplan.name}, {state.name}':>24}" for hetplan, state in columns))
        for options in COMMANDS:
            print(f"{options:32}", *(f"{measure(status(*column, options)):>24}" for column in columns), flush=True)
        since = f"--json --since {time.strftime('%Y-%m-%dT%H:%M:%S', time.localtime(time.time() - YEAR // 3))}"
        losses = [json.loads(subprocess.check_output(status(*column, since)))["lost"] for column in columns]
    sys.exit("the losses differ" if not losses[0] or any(it != losses[0] for it in losses) else 0)


if __name__ == "__main__":
    main()
