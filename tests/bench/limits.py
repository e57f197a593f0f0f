#!/usr/bin/env python3
"""Times the refusal of input just past each stated limit, within 1 GB of address space.

    tests/bench/limits.py HETPLAN

The exit status is 1 when a refusal takes more than a second of CPU time, or is not a clear error.
"""
import argparse
import gzip
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

ADDRESS_SPACE = 1 << 30
CLUSTER = "NodeName=n1 CPUs=4\nPartitionName=p Nodes=n1 Default=YES\n"
SWF_JOB = "1 0 0 9 1 0 0 1 9 0 1 1 1 1 1 1 0 0\n"


class Case(NamedTuple):
    name: str
    arguments: list[str]
    # An int stands for a file of that size that begins as text.
    files: dict[str, str | bytes | int]
    words: str


def lines(count: int, line: Callable[[int], str]) -> str:
    return "".join(line(number) + "\n" for number in range(count))


def conf(name: str, text: str, words: str, more: dict[str, str] | None = None) -> Case:
    return Case(f"conf: {name}", ["check", "-f", "slurm.conf"], {"slurm.conf": text, **(more or {})}, words)


def snapshot(name: str, content: str | bytes | int, words: str, *options: str) -> Case:
    return Case(f"snapshot: {name}", ["plan", "--snapshot", "in", *options], {"in": content}, words)


def submission(name: str, script: str, words: str) -> Case:
    arguments = ["plan", "--snapshot", "in", "--submit-script", "job"]
    return Case(f"script: {name}", arguments, {"in": CLUSTER, "job": "#!/bin/sh\n" + script}, words)


def trace(name: str, content: str | bytes, words: str, *options: str) -> Case:
    return Case(f"trace: {name}", ["simulate", "in", *options], {"in": content}, words)


def cases() -> Iterator[Case]:
    yield conf("size", "Include /dev/zero", "64 MiB")
    yield conf("files", "Include a\n" * 200, "10000 files", {"a": "Include b\n" * 200, "b": ""})
    yield conf("depth", "Include 0", "deeper than 16", {str(at): f"Include {at + 1}" for at in range(17)})
    yield conf("loop", "Include slurm.conf", "includes itself")
    yield conf("line", "Prolog=" + "x\\\n" * 600_000, "1048576 bytes")
    yield conf("keys", "NodeName=a" + " CPUs=1" * 100, "100 keys")
    yield conf("own keys", CLUSTER, "1000 keys", {"hetplan.conf": lines(1001, lambda at: f"Key{at}=1")})
    yield conf("host list", "NodeName=n" + "[0-9999]" * 5, "1000000 names")
    yield conf("name", "NodeName=" + "n" * 256, "255 bytes")
    yield conf("all names", lines(11, lambda at: f"NodeSet=s{at} Nodes=n[1-1000000]"), "10000000 names")
    yield conf("nodes", "NodeName=a[1-500000]\nNodeName=b", "500000 nodes")
    yield conf("CPUs", "NodeName=a Sockets=256 CoresPerSocket=256", "65535 CPUs")
    yield conf("features", "NodeName=n[1-400000] Features=" + "f," * 1000, "256 MiB")
    yield conf("partitions", lines(10_001, lambda at: f"PartitionName=p{at}"), "10000 such lines")
    switches = {"topology.conf": lines(100_001, lambda at: f"SwitchName=s{at}")}
    yield conf("switches", "TopologyPlugin=topology/tree", "100000 switches", switches)
    yield conf("list", "Licenses=" + "a," * 1001, "1000 items")
    yield submission("size", "#" * (5 << 20), "4 MiB")
    yield submission("components", "#SBATCH -N1\n#SBATCH hetjob\n" * 128 + "#SBATCH -N1\n", "128")
    yield submission("array", "#SBATCH --array=1-4000001\n", "4000000")
    yield submission("constraint length", "#SBATCH -C " + "a&" * 40_000 + "a\n", "65536")
    yield submission("constraint depth", "#SBATCH -C " + "(" * 33 + "a" + ")" * 33 + "\n", "32")
    yield snapshot("size", (4 << 30) + 1, "4096 MiB")
    yield snapshot("more than memory", 3 << 30, "memory")
    yield snapshot("gzip", gzip.compress(b"\n" * (1 << 20)) * 4096, "cannot unpack")
    yield snapshot("preamble", "some words\n" * 21 + CLUSTER, "error")
    yield snapshot("fields", CLUSTER + "JobId=1" + "".join(f" Unheard{at}Of=1" for at in range(250)), "250 fields")
    yield snapshot("nodes", "NodeName=a[1-1000000]\nNodeName=b\n", "1000000 nodes")
    yield snapshot("time", CLUSTER + "JobId=1 SubmitTime=999999999999", "SubmitTime")
    yield snapshot("open brackets", '{"jobs":[{"extra":' + "[" * (32 << 20), "error")
    yield Case("store: size", ["plan", "--snapshot", "in", "--state", "."], {"in": CLUSTER, "state.json": 65 << 20}, "64 MiB")
    header = "; MaxProcs: 4\n"
    yield trace("line", header + "1" * (2 << 20), "1 MiB")
    yield trace("columns", "Submit|Elapsed|NCPUS" + "|Comment" * 500 + "\n", "500 columns")
    yield trace("preamble", "some words\n" * 51 + header + SWF_JOB, "error")
    yield trace("gzip", gzip.compress(header.encode() + b"\n" * (1 << 28)), "500 times")
    yield trace("jobs", header + SWF_JOB * 10_000_001, "jobs")
    yield trace("sweep", header + SWF_JOB, "100 combinations", "--sweep", "bf_interval=" + ",".join(map(str, range(1, 102))))
    yield trace("failures", header + SWF_JOB + SWF_JOB.replace("1 0", "2 9000000000", 1), "1000000", "--node-mtbf", "1")
    tasks = CLUSTER + "JobId=1 ArrayTaskId=1-200001"
    yield Case("trace: tasks", ["simulate", "--snapshot", "in"], {"in": tasks}, "200000")


def write(path: Path, content: str | bytes | int) -> None:
    if isinstance(content, int):
        path.write_text(CLUSTER)
        os.truncate(path, content)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def is_refused_in_time(program: Path, case: Case) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        for name, content in case.files.items():
            write(Path(directory, name), content)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        ran = subprocess.run(["prlimit", f"--as={ADDRESS_SPACE}", program, *case.arguments], cwd=directory,
                             env={"PATH": os.defpath}, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    is_clear = ran.returncode in (1, 2) and case.words in ran.stdout
    print(f"{case.name:28}{seconds:7.3f} s", "" if is_clear else f"status {ran.returncode}: {ran.stdout[:300]!r}", flush=True)
    return is_clear and seconds <= 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hetplan", type=Path)
    program = parser.parse_args().hetplan.resolve()
    missed = [case.name for case in cases() if not is_refused_in_time(program, case)]
    print("Missed: " + "; ".join(missed) if missed else "Every target is met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
