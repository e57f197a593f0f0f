#!/usr/bin/env python3
"""Times `hetplan simulate --policy easy` beside AccaSim, and on a trace eight times as long,
and compares its slowdowns with the published ones.

    tests/bench/replay.py HETPLAN TRACES

TRACES is the directory with the Parallel Workloads Archive's KTH, CTC and SDSC-BLUE logs. The Python that
runs this must have AccaSim (pip install accasim==1.1.3). Both programs get the same plain file, and the
figure is the CPU time of the whole process. The exit status is 1 when a target is missed.
"""
import argparse
import gzip
import json
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

KTH = "KTH-SP2-1996-conv2006.swf.gz"
BLUE = "SDSC-BLUE-2000-4.2-cln.swf.gz"
# The mean bounded slowdown under EASY, and how far ours may lie from it.
PUBLISHED = {KTH: (92.58, 0.01), "CTC-SP2-1996-3.1-cln.swf.gz": (49.57, 0.02), BLUE: (36.52, 0.02)}
KTH_PROCESSORS = 100
LEAST_RATIO = 100
LEAST_PACE = 0.5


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hetplan", type=Path)
    parser.add_argument("traces", type=Path)
    arguments = parser.parse_args()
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
    return int(ratio < LEAST_RATIO or pace < LEAST_PACE or not all(faithful))


if __name__ == "__main__":
    sys.exit(main())
