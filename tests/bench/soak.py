#!/usr/bin/env python3
"""Keeps `hetplan run` busy on a small real cluster while things go wrong, and judges it by Slurm's records.

    tests/bench/soak.py HETPLAN [--minutes 20] [--seed 0] [--no-setup] [--dry-run] [--keep]

Preemptible jobs of every kind keep the cluster full, and hetjobs keep coming. In mid-commitment, hetjobs are held,
changed and cancelled and victims are cancelled. `run` is killed, the controller restarted and nodes drained.

A bystander is a run of a job that was signalled, preempted, requeued or cancelled although no commitment named it,
the soak did not cancel it, and Slurm did not preempt it for a job of the soak's. The exit status is 1 if a bystander was
hit, a changed priority or nice value lasted two minutes, or a mark, reservation or held job is left at the end.
It is also 1 if `hetplan status --summary` differs from sacct for any job. With --dry-run, only that is judged.
"""
import argparse
import json
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from random import Random

sys.dont_write_bytecode = True
from against_sacct import Comparison, Run, read_runs, read_summary  # noqa: E402
from lab import EXEMPT_PRIORITY, LUA, NO_CAPS, RELEASE, Lab, Record, holds_within, lab_up  # noqa: E402

NODES = [f"{kind}{number}" for kind in ("cpu", "gpu") for number in range(1, 5)]
MARK_LIMIT = 120
INTERVAL = 2
# The step notes each SIGTERM. slurmstepd gives up on a step whose output a leftover process holds open.
# It asks the shell for the time, because the signal may kill a `date`.
STEP = r"""#!/bin/bash
exec >/dev/null 2>&1
trap "echo $SLURM_JOB_ID \$EPOCHSECONDS >>signals; $2" TERM
while ((SECONDS < $1)); do sleep 10 & wait; done
"""


class Soak:
    def __init__(self, lab: Lab, rng: Random) -> None:
        self.lab, self.rng = lab, rng
        self.jobs: list[Record] = []
        self.tally: Counter[str] = Counter()
        self.faults: set[str] = set()
        self.cancelled: set[str] = set()
        self.marked_since: dict[str, float] = {}
        self.undo: list[tuple[float, Callable[[], object]]] = []
        self.run_is_up = True

    def attempt(self, command: str) -> None:
        """The job may have started or ended meanwhile."""
        self.lab.shell(f"{command} >/dev/null 2>&1 || true")

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        self.undo.append((time.monotonic() + self.rng.uniform(1, seconds), action))

    def pending(self, qos: str) -> set[str]:
        return {job.get("HetJobId", job["JobId"]) for job in self.jobs if (job["QOS"], job["JobState"]) == (qos, "PENDING")}

    def submit(self, components: list[str], extra: str, seconds: int) -> None:
        # The name records the nice value. A negative one keeps every priority clear of the marks.
        nice = self.rng.choice([0, 0, -20, -50])
        options = " : ".join(f"{it} -J soak{nice} --nice={nice} -t 30" for it in components)
        script = f"trap '' TERM; srun -n1 -N1 env --default-signal=TERM bash ../step {seconds} {self.rng.choice(['true', 'true', 'exit'])}"
        job, = self.lab.submit([f"{options} {extra}"], script)
        if not job.isdigit():
            raise RuntimeError(job)

    def submit_more(self) -> None:
        rng = self.rng
        shapes = ["-p cpu -N1 -n2", "-p cpu -N1 -n4", "-p cpu -N2 -n8", "-p gpu -N1 -n2 --gres=gpu:1", "-p gpu -N1 -n4 --gres=gpu:2"]
        for _ in range(6 - len(self.pending("low"))):
            components = [f"-q low {it}" for it in rng.sample(shapes, rng.choices([1, 2], [9, 1])[0])]
            extra = rng.choice(["", "", "", "--no-requeue", "--array=1-2"]) if len(components) == 1 else ""
            self.submit(components, extra, rng.randint(60, 240))
        if rng.random() < 0.02:
            self.submit([f"-q urgent {rng.choice(shapes)}"], "", 30)
        if len(self.pending("high")) < 2 and rng.random() < 0.4:
            self.submit([f"-q high -p cpu -N{rng.randint(1, 2)} --ntasks-per-node={rng.choice([2, 4, 8])}",
                         f"-q high -p gpu -N1 --ntasks-per-node={rng.choice([2, 4, 8])} --gres=gpu:{rng.choice([1, 2, 4])}"], "", 10)
            self.tally["hetjobs submitted"] += 1

    def cancel(self, job: str) -> None:
        self.cancelled |= {it["JobId"] for it in self.jobs if job in (it["JobId"], it.get("HetJobId"))}
        self.attempt(f"scancel {job}")

    def disturb_commitment(self, job: str) -> None:
        what = self.rng.choice(["hetjob held", "hetjob changed", "hetjob cancelled", "victim cancelled"])
        if what == "hetjob held":
            self.attempt(f"scontrol hold {job}")
            self.later(15, lambda: self.attempt(f"scontrol release {job}"))
        elif what == "hetjob changed":
            change = self.rng.choice(["TimeLimit=45", "TimeLimit=20", f"ExcNodeList={self.rng.choice(NODES[:4])}"])
            self.attempt(f"scontrol update JobId={job}+0 {change}")
        elif what == "hetjob cancelled":
            self.cancel(job)
        else:
            named = {victim for it in self.lab.events() if it.get("job") == job for victim in it.get("victims", [])}
            victims = [it["JobId"] for it in self.jobs if it["JobId"] in named and not {"HetJobId", "ArrayJobId"} & set(it)]
            if not victims:
                return
            self.cancel(self.rng.choice(victims))
        self.tally[what] += 1

    def start_run(self) -> None:
        self.lab.start_run("--interval", str(INTERVAL))
        self.run_is_up = True

    def disturb(self) -> None:
        rng = self.rng
        committed = sorted({it["HetJobId"] for it in self.jobs
                            if it["JobState"] == "PENDING" and it.get("Reservation", "").startswith("hetplan-")})
        if committed and rng.random() < 0.08:
            self.disturb_commitment(rng.choice(committed))
        if self.run_is_up and rng.random() < (0.05 if committed else 0.01):
            # Not in step with the polls, so that it can die between any two commands.
            time.sleep(rng.random() * 2)
            self.lab.kill_run()
            self.run_is_up = False
            self.later(10, self.start_run)
            self.tally["run killed"] += 1
        if rng.random() < 0.015:
            self.lab.script("stop")
            self.lab.script("start")
            self.tally["controller restarted"] += 1
        if rng.random() < 0.03:
            node = rng.choice(NODES)
            self.attempt(f"scontrol update NodeName={node} State=DRAIN Reason=soak")
            self.later(30, lambda: self.attempt(f"scontrol update NodeName={node} State=RESUME"))
            self.tally["node drained"] += 1

    def poll(self) -> None:
        self.jobs = [it for it in self.lab.show("job") if it["JobState"] in ("PENDING", "RUNNING", "COMPLETING")]
        now = time.monotonic()
        self.marked_since = {it["JobId"]: self.marked_since.get(it["JobId"], now) for it in self.jobs if is_marked(it)}
        self.faults |= {f"job {job} stayed marked" for job, since in self.marked_since.items() if now - since > MARK_LIMIT}
        due, self.undo = [it for it in self.undo if it[0] <= now], [it for it in self.undo if it[0] > now]
        for _, action in due:
            action()
        if self.run_is_up:
            self.lab.run_pid()

    def leftovers(self) -> set[str]:
        self.poll()
        left = {f"reservation {it['ReservationName']} is left" for it in self.lab.show("reservation")}
        for job in self.jobs:
            found = {"is marked": is_marked(job), "is held": job["Priority"] == "0", "is in a reservation": "Reservation" in job,
                     "is hetplan's own": not job["JobName"].startswith("soak")}
            left |= {f"job {job['JobId']} {what}" for what, is_found in found.items() if is_found}
        notes = self.lab.shell("squeue -h -O JobID:20,admin_comment:2000").splitlines()
        return left | {f"job {line.split()[0]} has a note of hetplan's" for line in notes if "{hetplan" in line}

    def settle(self) -> None:
        for _, action in self.undo:
            action()
        self.undo = []

        def hetjobs_have_started() -> bool:
            self.poll()
            return not self.pending("high")

        holds_within(90, hetjobs_have_started, 2)
        for job in self.pending("high"):
            self.tally["hetjobs pending at the end"] += 1
            self.faults |= {f"hetjob {job} is held" for it in self.jobs if (it.get("HetJobId"), it["Priority"]) == (job, "0")}
            self.cancel(job)
        holds_within(MARK_LIMIT, lambda: not self.leftovers(), 2)
        self.faults |= self.leftovers()

    def preempted_by_slurm(self, runs: list[Run]) -> list[Run]:
        """The runs that Slurm preempted for a job of the soak's."""
        ours = {run.number for run in runs}
        logged = [(number(victim), seconds_of(stamp))
                  for stamp, victim, preemptor in re.findall(
                      r"^\[(\S+)\].* JobId=(\S+) (?:has been \w+ )?to reclaim resources for JobId=(\d\S*)",
                      self.lab.controller_log(), re.M) if number(preemptor) in ours]
        return [run for run in runs if any(victim == run.number and run.covers(at) for victim, at in logged)]

    def started_in_pins(self, runs: list[Run]) -> set[str]:
        """sacct forgets a job's reservation when that is taken off, but the controller logs each change."""
        changes = re.findall(r"^\[(\S+)\].* setting reservation to (\S+) for JobId=(\S+)", self.lab.controller_log(), re.M)

        def is_pinned(run: Run) -> bool:
            names = [name for stamp, name, job in changes if number(job) == run.number and seconds_of(stamp) <= (run.start or 0)]
            return bool(names) and names[-1].startswith("hetplan-")

        return {run.job for run in runs if run.qos == "high" and is_pinned(run)}

    def find_bystanders(self, runs: list[Run]) -> list[Run]:
        """Returns the runs that only a commitment can have ended."""
        signals = self.lab.dir / "work/signals"
        signalled = [line.split() for line in signals.read_text().splitlines()] if signals.exists() else []
        named = [(victim, it["time"]) for it in self.lab.events() for victim in it.get("victims", [])]
        by_slurm, victims = self.preempted_by_slurm(runs), []
        for run in runs:
            if run.start is None or run.number in self.cancelled:
                continue
            if run.state in ("PREEMPTED", "REQUEUED", "CANCELLED") or any(it == run.number and run.covers(int(at)) for it, at in signalled):
                # An event names a hetjob by its leader.
                if run.qos == "low" and any(victim in (run.number, run.job) and run.covers(at) for victim, at in named):
                    self.tally[f"victims of a commitment: {run.state}"] += 1
                    victims += [run] * (run not in by_slurm)
                elif run.qos == "low" and run in by_slurm:
                    self.tally["preempted by Slurm alone"] += 1
                else:
                    self.faults.add(f"bystander {run.job} of QOS {run.qos}, started at {run.start}, was hit: {run.state}")
        return victims

    def judge(self, is_dry_run: bool) -> None:
        time.sleep(6)  # Accounting hears of an end a little later.
        runs = [run for run in read_runs(self.lab) if run.name.startswith("soak")]
        summary, comparison = read_summary(self.lab), Comparison(runs)
        if is_dry_run:
            self.faults.update(comparison.dry_run(summary, self.preempted_by_slurm(runs), INTERVAL))
        else:
            pinned_starts = self.started_in_pins(runs)
            self.tally["started in a pin, by Slurm's records"] = len(pinned_starts)
            self.faults.update(["no job started in a pin"] * (not pinned_starts))
            self.faults.update(comparison.enforced(summary, self.find_bystanders(runs), pinned_starts))
            self.faults.update(comparison.idle(summary, self.lab.events(), self.lab.show("node")))
            if summary["totals"] != json.loads((self.lab.state / "state.json").read_text())["state"]["enforcer"]["tally"]:
                self.faults.add("the summary's totals differ from those of the metrics")
        self.tally.update({f"agree with sacct: {what}": count for what, count in comparison.agreed.items()})
        if not any(what.startswith("preempted") for what in +comparison.agreed):
            self.faults.add("nobody was preempted")
        print(*comparison.figures, sep="\n")


def seconds_of(stamp: str) -> int:
    return int(datetime.fromisoformat(f"{stamp}+00:00").timestamp())


def number(logged: str) -> str:
    """The record's own id in the controller's `7+1(8)`, `7_2(9)` or `7`."""
    return str(re.findall(r"\d+", logged)[-1])


def is_marked(job: Record) -> bool:
    priority = int(job["Priority"])
    return job["JobName"].startswith("soak") and (priority == 1 or priority >= 4e9 or job["JobName"] != f"soak{job['Nice']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hetplan", type=Path)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-setup", action="store_true", help="leave hetplan to its own signals")
    parser.add_argument("--dry-run", action="store_true", help="leave the jobs to Slurm, and disturb nothing")
    parser.add_argument("--keep", action="store_true", help="keep the lab's files, with the summary's page in lab/work")
    args = parser.parse_args()
    # At this level the controller logs for whom it begins each preemption.
    conf = ["SlurmctldDebug=debug", "MinJobAge=60"]
    conf += [f"PreemptParameters={EXEMPT_PRIORITY}"] * (RELEASE == "24.11" and not args.no_setup)
    files = {"hetplan.conf": NO_CAPS + "bf_hetjob_sticky_retry_delay=20\n", "step": STEP}
    with lab_up(args.hetplan, RELEASE, dict({} if args.dry_run else LUA, GRACE="6", CLEANUP="1"), conf, files) as lab:
        if not args.no_setup and not args.dry_run:
            lab.set_up()
        soak = Soak(lab, Random(args.seed))
        if args.dry_run:
            lab.start_run("--interval", str(INTERVAL), "--dry-run")
        else:
            soak.start_run()
        end = time.monotonic() + args.minutes * 60
        while time.monotonic() < end:
            soak.poll()
            soak.submit_more()
            if not args.dry_run:
                soak.disturb()
            time.sleep(2)
        if args.dry_run:
            # Nothing may start between the readings of sacct and of the summary.
            lab.shell("scancel --state=PENDING --qos=high")
        else:
            soak.settle()
        soak.judge(args.dry_run)
        soak.tally.update(f"events: {it['event']}" for it in lab.events())
        print(*(f"{count:6}  {what}" for what, count in sorted(soak.tally.items())), sep="\n")
        verdict = "No bystander was hit, and nothing is left. " * (not args.dry_run) + "The summary agrees with sacct."
        print(*sorted(soak.faults) or [verdict], sep="\n")
        lab.keep = args.keep or bool(soak.faults)
    sys.exit(bool(soak.faults))


if __name__ == "__main__":
    main()
