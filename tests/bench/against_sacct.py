"""Compares the output of `hetplan status --summary --json` with sacct's records, job for job."""
import json
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from lab import Lab, expand

Row = dict[str, Any]
# hetplan dates a victim's end by its own command, which Slurm carries out a moment later.
END_TOLERANCE = 3
# hetplan counts idle resources at each poll, and does not count those of a job that is cleaning up.
IDLE_TOLERANCE = 0.3


@dataclass
class Run:
    """One run of one component."""
    number: str
    # Of the whole job, as hetplan spells it.
    job: str
    name: str
    user: str
    qos: str
    state: str
    submit: int
    start: int | None
    end: int
    nodes: set[str]
    cpus: int
    gpus: int

    def covers(self, moment: float) -> bool:
        return self.start is not None and self.start <= moment <= self.end


def read_runs(lab: Lab) -> list[Run]:
    table = lab.shell("sacct -aXDnP -S now-7days -o JobIDRaw,JobID,JobName,User,QOS,State,Submit,Start,End,NodeList,AllocTRES")
    runs = []
    for number, job, name, user, qos, state, submit, start, end, nodes, tres in (it.split("|") for it in table.splitlines()):
        amounts = dict(re.findall(r"([^,=]+)=(\d+)", tres))
        runs.append(Run(number, job.split("+")[0], name, user, qos, state.split()[0], int(submit),
                        int(start) if start.isdigit() and amounts else None, int(end) if end.isdigit() else int(time.time()),
                        expand(nodes) if amounts else set(), int(amounts.get("cpu", 0)), int(amounts.get("gres/gpu", 0))))
    return runs


def read_summary(lab: Lab) -> Row:
    """Also writes the page, beside the state."""
    command = lab.hetplan("status", "--state", str(lab.state), "--since", "now-7days", "--json", "--report", f"{lab.state}.html")
    summary: Row = json.loads(subprocess.run(command, stdout=subprocess.PIPE, env=lab.environment, check=True).stdout)
    return summary


class Comparison:
    """Each method yields the differences that it finds, and counts what agrees."""

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.agreed: Counter[str] = Counter()
        self.figures: list[str] = []

    def components(self, job: str, by: float) -> list[Run]:
        """The last run of each component that had started by then."""
        started = (it for it in self.runs if it.job == job and it.start is not None and it.start <= by)
        return list({it.number: it for it in sorted(started, key=lambda it: it.start or 0)}.values())

    def compare(self, what: str, job: str, ours: Row, slurms: Row) -> Iterator[str]:
        differences = [f"{key} {ours[key]}, but {value} in sacct" for key, value in slurms.items() if ours[key] != value]
        self.agreed[what] += not differences
        yield from (f"{what}: job {job} has {it}" for it in differences)

    def start(self, what: str, row: Row) -> Iterator[str]:
        runs = self.components(row["job"], row["started_at"])
        if not runs:
            yield f"{what}: job {row['job']} had not started by {row['started_at']} in sacct"
            return
        # A dry run keeps the submit time of its decision, which a later rollback renews.
        submits = [it.submit for it in self.runs if it.number == min(runs, key=lambda it: int(it.number)).number]
        submit = max((it for it in submits if it <= min(row["time"], row["started_at"])), default=0)
        start = max(it.start or 0 for it in runs)
        nodes = set().union(*(it.nodes for it in runs))
        slurms = dict(user=runs[0].user, started_at=start, wait_s=start - submit, nodes=nodes)
        yield from self.compare(what, row["job"], row | {"nodes": expand(row["nodes"]) or nodes}, slurms)

    def loss(self, what: str, row: Row, runs: list[Run], tolerance: int) -> Iterator[str]:
        if not runs:
            yield f"{what}: job {row['job']} has no such run in sacct"
            return
        ran = max(it.end for it in runs) - min(it.start or 0 for it in runs)
        slurms = dict(user=runs[0].user, cpus=sum(it.cpus for it in runs), gpus=sum(it.gpus for it in runs),
                      ran_s=row["ran_s"] if abs(ran - row["ran_s"]) <= tolerance else ran)
        yield from self.compare(what, row["job"], row, slurms)

    def victim(self, row: Row) -> list[Run]:
        return self.components(row["job"], row["time"] - row["ran_s"] + END_TOLERANCE)

    def enforced(self, summary: Row, hit: list[Run], pinned_starts: set[str]) -> Iterator[str]:
        """`hit` are the runs that were ended for a commitment, and `pinned_starts` the jobs that started in a pin."""
        for row in summary["served"]:
            yield from self.start("served", row)
        yield from (f"job {job} started in its pin, and is not served" for job in pinned_starts - {it["job"] for it in summary["served"]})
        listed: list[Run] = []
        for row in summary["evictions"]:
            runs = self.victim(row)
            yield from self.loss("preempted", row, runs, END_TOLERANCE)
            yield from (f"job {it.job} is listed twice" for it in runs if it in listed)
            listed += runs
            ran_again = any(it.number == runs[0].number and it.submit > runs[0].submit for it in self.runs) if runs else False
            if ran_again and row["fate"] != "requeued":
                yield f"job {row['job']} is listed as ended, but was requeued"
        yield from (f"job {it.job}, started at {it.start}, was preempted and is not listed" for it in hit if it not in listed)
        for row in summary["declined"]:
            own = [it for it in self.runs if it.job == row["job"]]
            waited = any(it.submit <= row["time"] + 1 and row["time"] <= (it.start or it.end) for it in own)
            yield from self.compare("declined", row["job"], dict(row, pending=True), dict(pending=waited, user=own[0].user))
        yield from self.waste(summary)
        for what in ("cpu", "gpu"):
            slurms = sum((it.end - (it.start or 0)) * getattr(it, f"{what}s") for it in listed)
            yield from self.total(f"lost {what.upper()} seconds", summary["totals"][f"lost_{what}_s"], slurms, 0.05)

    def waste(self, summary: Row) -> Iterator[str]:
        """A preemption is of use if its job is the next commitment to end, and starts on one of the victim's nodes."""
        ends = sorted(summary["served"] + summary["released"], key=itemgetter("time"))
        wasted = Counter(victim for it in ends for victim in it["wasted"])
        for row in summary["evictions"]:
            nodes = set().union(*(it.nodes for it in self.victim(row)))
            starts = (it for it in summary["served"] if it["job"] == row["for_job"] and it["time"] >= row["time"])
            if not any(run.nodes & nodes for it in starts for run in self.components(it["job"], it["started_at"])):
                wasted[row["job"]] -= 1
                self.agreed["wasted"] += wasted[row["job"]] >= 0
        yield from (f"job {job} was preempted in vain, and is not listed as wasted" for job, left in wasted.items() if left < 0)
        for end in (it for it in summary["served"] if it["wasted"]):
            used = set().union(*(it.nodes for it in self.components(end["job"], end["started_at"])))
            for job in end["wasted"]:
                if all(it.nodes & used for it in self.components(job, end["started_at"] - end["committed_s"])):
                    yield f"job {job} is listed as wasted, but job {end['job']} started on its nodes"

    def idle(self, summary: Row, events: list[Row], nodes: list[dict[str, str]]) -> Iterator[str]:
        """Goes through the seconds of each commitment. The log says which nodes were fenced, and sacct what ran there."""
        fenced: dict[str, tuple[int, set[str]]] = {}
        seconds: set[tuple[str, int]] = set()
        for event in (it for it in events if it["event"] in ("committed", "repaired", "started", "released")):
            since, names = fenced.pop(event["job"], (0, set()))
            seconds |= {(node, at) for node in names for at in range(since, event.get("started_at", event["time"]))}
            if "deadline" in event:
                fenced[event["job"]] = event["time"], expand(event["nodes"])
        sizes = {it["NodeName"]: dict(re.findall(r"([^,=]+)=(\d+)", it["CfgTRES"])) for it in nodes}
        for what, tres in (("cpu", "cpu"), ("gpu", "gres/gpu")):
            idle = sum(int(sizes[node].get(tres, 0)) - sum(getattr(it, f"{what}s") // len(it.nodes) for it in self.runs
                                                           if node in it.nodes and it.covers(at) and at < it.end)
                       for node, at in seconds)
            yield from self.total(f"idle {what.upper()} seconds", summary["totals"][f"idle_{what}_s"], idle, IDLE_TOLERANCE)

    def total(self, what: str, ours: int, slurms: int, tolerance: float) -> Iterator[str]:
        self.figures.append(f"{what}: {ours} in the summary, {slurms} by sacct")
        if abs(ours - slurms) > tolerance * slurms:
            yield self.figures[-1]

    def dry_run(self, summary: Row, by_slurm: list[Run], interval: int) -> Iterator[str]:
        """`by_slurm` are the runs that Slurm preempted. A dry run dates their ends by its polls."""
        for row in summary["dry_run"]["jobs"]:
            slurm = row["slurm"]
            if slurm["started_at"]:
                yield from self.start("started by Slurm", row | slurm)
            elif any(it.state == "COMPLETED" for it in self.runs if it.job == row["job"]):
                yield f"job {row['job']} has run, and is not listed as started"
            listed: list[Run] = []
            for victim in slurm["preempted"]:
                runs = self.components(victim["job"], victim["started_at"] + 1)
                yield from self.loss("preempted by Slurm", victim, runs, interval + END_TOLERANCE)
                if runs and not any(it in by_slurm for it in runs):
                    yield f"job {victim['job']} is listed as preempted, and is {runs[0].state}"
                listed += runs
            waited = range(row["time"] + interval, slurm["started_at"] or 0)
            for it in by_slurm:
                if it.end in waited and it.end - (it.start or 0) > 2 * interval and it not in listed:
                    yield f"job {it.job} was preempted while job {row['job']} waited, and is not listed"
