#!/usr/bin/env python3
"""Measures `hetplan run` and a live `hetplan plan` beside a slurmctld with many nodes and a long queue.

    tests/bench/big_run.py HETPLAN [--nodes 1000] [--jobs 10000] [--victims 200] [--setup]

Six nodes in ten hold four preemptible jobs each, and the others wide jobs that are not. The other jobs wait.
One hetjob then asks for whole nodes. hetplan and Slurm have their default intervals.
There is no slurmd, so no signal reaches a process and no epilog runs: the figures are those of the controller,
its clients and hetplan alone. --setup prepares real preemption.

The exit status is 1 when a target is missed.
"""
import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

sys.dont_write_bytecode = True
from lab import EXEMPT_PRIORITY, LUA, RELEASE, Lab, holds_within, lab_up, wait_until  # noqa: E402

GRACE, HEAD_START = 10, 15
SCHEDULER = "bf_max_job_test=10,bf_window=2880,bf_resolution=600,bf_hetjob_immediate,sched_interval=10"
WAITING = ["-p cpu -N1 -n16", "-p cpu -N1 -n32", "-p cpu -N4 -n256", "-p cpu -N1 -n64", "-p gpu -N1 -n16 --gres=gpu:1"]


def fill(lab: Lab, cpu_nodes: int, gpu_nodes: int, jobs: int) -> None:
    # Else slurmctld looks up the nodes' names for each `scontrol notify`, and holds a lock meanwhile.
    addresses = ",".join(["127.0.0.1"] * (cpu_nodes + gpu_nodes))
    lab.shell(f"scontrol update NodeName=cpu[1-{cpu_nodes}],gpu[1-{gpu_nodes}] NodeAddr={addresses}")
    wide = cpu_nodes // 8
    running = (["-p cpu -q urgent -N4 --exclusive"] * wide + ["-p cpu -q low -N1 -n16"] * (cpu_nodes - 4 * wide) * 4
               + ["-p gpu -q low -N1 -n16 --gres=gpu:1"] * gpu_nodes * 4)
    timed = [f"{job} -t {240 + number * 37 % 2400}" for number, job in enumerate(running)]
    for group in timed[:wide], timed[wide:]:
        lab.submit(group)
        wait_until("the cluster is full", lambda: not lab.shell("squeue -h -t PD -o %A"), 3)
    lab.submit(f"-q low {WAITING[number % 5]} -t {10 + number * 37 % 2800}" for number in range(jobs - len(running)))


def seconds_of(lab: Lab, command: Sequence[str]) -> float:
    began = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=lab.environment)
    return time.monotonic() - began


def time_reads(lab: Lab) -> tuple[float, float]:
    """The medians of scontrol's list and of a live plan, taken in turns."""
    scontrol = [str(lab.dir / "enter"), "scontrol", "-d", "-o", "show", "job"]
    pairs = [(seconds_of(lab, scontrol), seconds_of(lab, lab.hetplan("plan"))) for _ in range(5)]
    return statistics.median(pair[0] for pair in pairs), statistics.median(pair[1] for pair in pairs)


def first_times(log: str, pattern: str) -> dict[str, float]:
    """When the controller first logged a line with this pattern, for each value of its group."""
    lines = reversed(re.findall(rf"^\[(\S+)\].*?{pattern}", log, re.M))
    return {key: datetime.fromisoformat(f"{stamp}+00:00").timestamp() for stamp, key in lines}


def race(lab: Lab, nodes: int) -> tuple[list[tuple[str, float, float | None]], bool]:
    """Each figure with its target, and whether the job started with exactly the victims that it needs."""
    earlier = len(lab.controller_log())
    submitted = time.time()
    job, = lab.submit([f"-p cpu -q high -N{nodes} -n{nodes * 64} -t 60 : "
                       f"-p gpu -q high -N{nodes} -n{nodes * 64} --gres=gpu:4 -t 60"])
    preempted: dict[str, float] = {}

    def has_started() -> bool:
        rows = [row.split() for row in lab.shell("squeue -h -t R,CF -O JobID,PreemptTime").splitlines()]
        preempted.update({victim: int(since) for victim, since in rows if since.isdigit()})
        return any(running == job for running, _ in rows)

    starts = holds_within(300, has_started, 2)
    waited = int(lab.show(f"job {job}")[0]["StartTime"]) - submitted if starts else 0
    time.sleep(6)  # Accounting hears of an end a little later.
    log = lab.controller_log()[earlier:]
    fence = first_times(log, rf"Created reservation=(hetplan-{job}-\d+-fence)")
    # `scancel --ctld` leaves no trace of each job in Slurm, so there hetplan's own events must serve.
    signalled = ({it["job"]: it["time"] for it in lab.events() if it["event"] == "signalled"}
                 | first_times(log, r"REQUEST_KILL_JOB JobId=(\d+)") | preempted)
    runs = [row.split("|") for row in lab.shell("sacct -aXDnP -s PR,RQ,CA -S now-1hour -E now -o JobIDRaw,End").splitlines()]
    ended = {victim: int(end) for victim, end in reversed(runs) if end.isdigit()}
    evicted = [row for row in lab.shell("squeue -h -t all -q low -O RestartCnt").split() if row != "0"]
    never = float("inf")
    return [
        ("submission to fence, s", min(fence.values(), default=never) - submitted, HEAD_START),
        ("submission to last signal, s", max(signalled.values(), default=never) - submitted, 15),
        ("latest end after a victim's grace, s",
         max((ended.get(victim, never) - at - GRACE for victim, at in signalled.items()), default=never), 5),
        ("submission to start, s", waited if starts else never, None),
        ("evictions", len(evicted), nodes * 8),
    ], starts and len(evicted) == nodes * 8


def usage(pid: int) -> tuple[float, float]:
    """The CPU seconds of a process and its ended children, and its own peak memory in MB."""
    ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:17]
    peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hetplan", type=Path)
    for option, default in dict(nodes=1000, jobs=10000, victims=200).items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--setup", action="store_true")
    args = parser.parse_args()
    gpu_nodes = args.nodes // 5
    variables = dict(LUA, SLURMD="0", CPUS="64", CPU_NODES=str(args.nodes - gpu_nodes), GPU_NODES=str(gpu_nodes),
                     SCHED=SCHEDULER, GRACE=str(GRACE))
    conf = [f"PreemptParameters={EXEMPT_PRIORITY}"] if args.setup and RELEASE == "24.11" else []
    with lab_up(args.hetplan, RELEASE, variables, conf) as lab:
        fill(lab, args.nodes - gpu_nodes, gpu_nodes, args.jobs)
        scontrol, plan = time_reads(lab)
        if args.setup:
            lab.set_up()
        lab.start_run()
        time.sleep(10)  # Its first polls are not its steady state.
        figures, passes = race(lab, args.victims // 8)
        cpu, peak = usage(lab.run_pid() or 0)
        figures += [("run and its commands: CPU, s", cpu, None), ("run: peak memory, MB", peak, None),
                    ("scontrol -d -o show job, s", scontrol, None), ("live plan, s", plan, None),
                    ("live plan / scontrol", plan / scontrol, 3)]
        print(f"Slurm {RELEASE}, {args.nodes} nodes, {args.jobs} jobs")
        for name, figure, target in figures:
            verdict = "" if target is None else f"at most {target}" + ": MISSED" * (figure > target)
            print(f"{name:38} {figure:8.2f}  {verdict}".rstrip())
            passes &= target is None or figure <= target
        lab.keep = not passes
    sys.exit(not passes)


if __name__ == "__main__":
    main()
