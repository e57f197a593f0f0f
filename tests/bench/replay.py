#!/usr/bin/env python3
"""Measures `hetplan simulate` on public logs.

    tests/bench/replay.py HETPLAN TRACES [easy]
    tests/bench/replay.py HETPLAN TRACES preemption --beside OLD_HETPLAN
    tests/bench/replay.py HETPLAN TRACES patience [--seeds N] [--jobs hetjobs]

TRACES is the directory with the Parallel Workloads Archive's KTH, CTC and SDSC-BLUE logs. A time is the CPU
time of the whole process. The exit status is 1 when a target is missed.

easy        compares the slowdowns under `--policy easy` with the published ones, and its time with AccaSim's
            on the same plain file, and on a trace eight times as long. The Python that runs this must have
            AccaSim (pip install accasim==1.1.3).
preemption  times `sticky` on KTH in turn with version 0.1.0, which must give each job the same result, and
            then `stock`, `--jobs hetjobs` and the larger logs.
patience    gives what Patience saves and costs on KTH, as the mean over the seeds and their range.
"""
import argparse
import gzip
import json
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

KTH = "KTH-SP2-1996-conv2006.swf.gz"
KTH_CLEANED = "KTH-SP2-1996-2.1-cln.swf.gz"
CTC = "CTC-SP2-1996-3.1-cln.swf.gz"
BLUE = "SDSC-BLUE-2000-4.2-cln.swf.gz"
# The mean bounded slowdown under EASY, and how far ours may lie from it.
PUBLISHED = {KTH: (92.58, 0.01), CTC: (49.57, 0.02), BLUE: (36.52, 0.02)}
KTH_PROCESSORS = 100
LEAST_RATIO = 100
LEAST_PACE = 0.5
# How many times as fast `sticky` must be as in 0.1.0, and how many times as long `stock` may take.
LEAST_GAIN = 10
MOST_FOR_STOCK = 3
PATIENCE_MINUTES = (0, 10, 30)
# What the table of Patience shows of one replay's JSON.
FIGURES: dict[str, Callable[[dict[str, Any]], Any]] = {
    "CPU-hours lost": lambda replay: replay["cpu_hours_lost"],
    "Preemptions": lambda replay: replay["evictions"],
    "Node-hours idle behind fences": lambda replay: replay["fenced_idle_node_hours"],
    "Jobs that may preempt: mean wait, minutes": lambda replay: replay["qos_waits"]["normal"]["mean_s"] / 60,
    "Jobs that may preempt: median wait, seconds": lambda replay: replay["qos_waits"]["normal"]["median_s"],
    "Preemptible jobs: mean wait, minutes": lambda replay: replay["qos_waits"]["preemptible"]["mean_s"] / 60,
    "Preemptible jobs: median wait, minutes": lambda replay: replay["qos_waits"]["preemptible"]["median_s"] / 60,
}


def timed(*command: str | Path) -> tuple[float, str]:
    """The CPU seconds of a command, and its output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def clean(source: Path, target: Path) -> Path:
    """Applies the published filter beforehand, because AccaSim has none and stops at a -1."""
    with gzip.open(source, "rt") as lines, target.open("w") as out:
        for line in lines:
            if line.startswith(";"):
                out.write(line)
                continue
            job = [int(float(field)) for field in line.split()]
            width, run_time, limit = job[7] if job[7] > 0 else job[4], job[3], job[8]
            if min(width, run_time, limit) > 0:
                job[3], job[4], job[7] = min(run_time, limit), width, width
                job[6] = job[9] = 1  # memory
                print(*job, file=out)
    return target


def hetplan(program: Path, trace: Path, repeats: int) -> tuple[float, int]:
    """The median CPU seconds, and the jobs replayed."""
    runs = [timed(program, "simulate", trace, "--policy", "easy", "--json") for _ in range(repeats)]
    return statistics.median(seconds for seconds, _ in runs), json.loads(runs[0][1])["policies"][0]["jobs"]


def is_as_published(program: Path, trace: Path) -> bool:
    published, tolerance = PUBLISHED[trace.name]
    _, output = timed(program, "simulate", trace, "--policy", "easy", "--json")
    slowdown: float = json.loads(output)["policies"][0]["mean_bounded_slowdown"]
    print(f"{trace.name}: slowdown {slowdown:.2f}, published {published}")
    return abs(slowdown / published - 1) <= tolerance


def easy(arguments: argparse.Namespace) -> bool:
    faithful = [is_as_published(arguments.hetplan, arguments.traces / name) for name in PUBLISHED]
    with tempfile.TemporaryDirectory() as scratch:
        kth = clean(arguments.traces / KTH, Path(scratch, "kth.swf"))
        blue = clean(arguments.traces / BLUE, Path(scratch, "blue.swf"))
        peer = Path(__file__).with_name("replay_accasim.py")
        peer_seconds, peer_jobs = timed(sys.executable, peer, kth, str(KTH_PROCESSORS), scratch)
        kth_seconds, kth_jobs = hetplan(arguments.hetplan, kth, repeats=9)
        blue_seconds, blue_jobs = hetplan(arguments.hetplan, blue, repeats=3)
    if int(peer_jobs) != kth_jobs:
        sys.exit(f"AccaSim replayed {int(peer_jobs)} jobs, but hetplan {kth_jobs}")
    for name, jobs, seconds in [("AccaSim, KTH", kth_jobs, peer_seconds), ("hetplan, KTH", kth_jobs, kth_seconds),
                                ("hetplan, SDSC-BLUE", blue_jobs, blue_seconds)]:
        print(f"{name:20}{jobs:8} jobs{seconds:9.3f} s{jobs / seconds:10.0f} jobs/s")
    ratio, pace = peer_seconds / kth_seconds, blue_jobs / blue_seconds / (kth_jobs / kth_seconds)
    print(f"KTH: {ratio:.0f} times as fast as AccaSim (target {LEAST_RATIO})")
    print(f"SDSC-BLUE: {pace:.2f} of KTH's jobs a second (target {LEAST_PACE})")
    return ratio >= LEAST_RATIO and pace >= LEAST_PACE and all(faithful)


def with_preemption(program: Path, trace: Path, *options: str | Path) -> float:
    return timed(program, "simulate", trace, "--hetjobs", "10%", "--preemptible", "5%", *options)[0]


def preemption(arguments: argparse.Namespace) -> bool:
    new, kth = arguments.hetplan, arguments.traces / KTH_CLEANED
    with tempfile.TemporaryDirectory() as scratch:
        old_jobs, new_jobs = Path(scratch, "old.csv"), Path(scratch, "new.csv")
        runs: dict[str, Callable[[], float]] = {
            "sticky in 0.1.0": lambda: with_preemption(arguments.beside, kth, "--policy", "sticky", "--csv", old_jobs),
            "sticky": lambda: with_preemption(new, kth, "--policy", "sticky", "--csv", new_jobs),
            "stock": lambda: with_preemption(new, kth, "--policy", "stock"),
            "sticky --jobs hetjobs": lambda: with_preemption(new, kth, "--policy", "sticky", "--jobs", "hetjobs"),
        }
        rounds = [{name: run() for name, run in runs.items()} for _ in range(3)]
        is_same = old_jobs.read_text() == new_jobs.read_text()
    seconds = {name: statistics.median(times[name] for times in rounds) for name in runs}
    for name, took in seconds.items():
        print(f"{'KTH, ' + name:40}{took:8.2f} s")
    for trace in (CTC, BLUE):
        for policy in ("sticky", "stock"):
            took = with_preemption(new, arguments.traces / trace, "--policy", policy)
            print(f"{trace + ', ' + policy:40}{took:8.2f} s")
    gain, for_stock = seconds["sticky in 0.1.0"] / seconds["sticky"], seconds["stock"] / seconds["sticky"]
    print(f"sticky: {gain:.1f} times as fast (target {LEAST_GAIN}), with {'the same' if is_same else 'OTHER'} results")
    print(f"stock: {for_stock:.1f} times as long as sticky (at most {MOST_FOR_STOCK})")
    return is_same and gain >= LEAST_GAIN and for_stock <= MOST_FOR_STOCK


def patience(arguments: argparse.Namespace) -> bool:
    """Each seed draws other hetjobs and preemptible jobs, so a change is taken within one seed."""
    sweep = "Patience=" + ",".join(map(str, PATIENCE_MINUTES))
    command = [arguments.hetplan, "simulate", arguments.traces / KTH_CLEANED, "--policy", "sticky", "--json",
               "--hetjobs", "10%", "--preemptible", "20%", "--sweep", sweep]
    scope = ["--jobs", arguments.jobs] if arguments.jobs else []
    seeds = [json.loads(timed(*command, *scope, "--seed", str(seed + 1))[1])["policies"]
             for seed in range(arguments.seeds)]
    print("| Patience | " + " | ".join(f"{minutes} minutes" for minutes in PATIENCE_MINUTES) + " |")
    print("|---|" + "--:|" * len(PATIENCE_MINUTES))
    for name, figure in FIGURES.items():
        without = [figure(replays[0]) for replays in seeds]
        cells = [f"{statistics.mean(without):,.0f} ({min(without):,.0f} to {max(without):,.0f})"]
        for column in range(1, len(PATIENCE_MINUTES)):
            changes = [figure(replays[column]) / figure(replays[0]) - 1 for replays in seeds]
            cells.append(f"{statistics.mean(changes):+.0%} ({min(changes):+.0%} to {max(changes):+.0%})")
        print(f"| {name} | {' | '.join(cells)} |")
    return all(replay["never_started"] == 0 for replays in seeds for replay in replays)


def main() -> int:
    measures = {"easy": easy, "preemption": preemption, "patience": patience}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hetplan", type=Path)
    parser.add_argument("traces", type=Path)
    parser.add_argument("measure", nargs="?", choices=measures, default="easy")
    parser.add_argument("--beside", type=Path, help="the binary of version 0.1.0")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", choices=["hetjobs", "all"], help="as in `hetplan simulate`")
    arguments = parser.parse_args()
    if arguments.measure == "preemption" and not arguments.beside:
        parser.error("preemption needs --beside")
    return int(not measures[arguments.measure](arguments))


if __name__ == "__main__":
    sys.exit(main())
