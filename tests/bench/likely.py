#!/usr/bin/env python3
"""Times the likely starts for a snapshot's whole queue, with a made-up history.

    likely.py HETPLAN CAPTURE [JOBS]

CAPTURE is a directory with slurm.conf, now and text/, whose partitions `cpu` and `gpu` have 800 and 200 nodes
of 64 CPUs. The history has 30 days of JOBS jobs (200,000 by default) that would keep them 85% busy.
"""
import gzip
import json
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DAYS, DAY = 30, 86_400


def history(now: int, count: int, users: list[str]) -> str:
    draw = random.Random(1)
    rows = ["JobID|User|Account|QOS|Partition|Submit|Start|End|TimelimitRaw|State|AllocTRES"]
    sizes = [(draw.choice([1] * 12 + [2, 2, 4, 16]), draw.choice([8, 32, 64, 64])) for _ in range(count)]
    mean_run = 0.85 * 64_000 * DAYS * DAY / sum(nodes * cpus for nodes, cpus in sizes)
    for number, (nodes, cpus) in enumerate(sizes):
        submit = now - DAYS * DAY + number * DAYS * DAY // count
        start = submit + int(draw.expovariate(1 / 1800))
        run = 1 + int(draw.expovariate(1 / mean_run))
        minutes = 60 * (1 + int(run * draw.uniform(1, 4)) // 3600)
        gpus = f",gres/gpu={nodes * max(1, cpus // 16)}" if draw.random() < 0.2 else ""
        rows.append(f"{100_000 + number}|{draw.choice(users)}|lab|{draw.choice(['normal'] * 4 + ['low'])}"
                    f"|{'gpu' if gpus else 'cpu'}|{submit}|{start}|{start + run}|{minutes}|COMPLETED"
                    f"|cpu={nodes * cpus},mem={nodes * cpus}G,node={nodes}{gpus}")
    return "\n".join(rows) + "\n"


def measure(command: list[str]) -> dict[str, float]:
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    jobs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["jobs"]
    after, seconds = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - began
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return {"jobs": len(jobs), "estimated": sum("likely_start" in job for job in jobs),
            "seconds": round(seconds, 2), "cpu_seconds": round(cpu, 2)}


def main() -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    program, capture, count = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 200_000
    now = int((capture / "now").read_text())
    owners = set(re.findall(r"UserId=(\w+)", gzip.decompress((capture / "text/jobs.txt.gz").read_bytes()).decode()))
    users = sorted(owners) + [f"other{number}" for number in range(200)]
    plan = [program, "plan", "-f", str(capture / "slurm.conf"), "--snapshot", str(capture / "text"), "--json"]
    with tempfile.NamedTemporaryFile("w") as dump:
        dump.write(history(now, count, users))
        dump.flush()
        print(json.dumps({"without": measure(plan), "with": measure([*plan, "--history", dump.name])}))


if __name__ == "__main__":
    main()
