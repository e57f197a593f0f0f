#!/usr/bin/env python3
"""Gives `hetplan run` random hetjobs on random, nearly full GPU clusters, and judges it by Slurm's records.

    tests/bench/evictions.py HETPLAN [--seed 0] [--cases 200] [--islands 16] [--turns 5]

It goes on until `run` has evicted for --cases jobs. Each seed, counting up, gives one lab without slurmd. The lab has
--islands parts that share nothing (see islands.py), and each part takes --turns cases, one after another. Labs with
an odd seed are set up for real preemption.

    wasted      an eviction whose hetjob did not start, or started on none of the victim's nodes
    unplanned   an eviction that the hetjob's commitment did not name
    needless    an eviction whose victim would fit on its nodes again beside the hetjob, if only on other cores
    declined    `run` evicted nobody, and Slurm then preempted

The exit status is 1 if a job for which `run` evicted did not start, or an eviction was wasted or unplanned.
"""
import argparse
import math
import re
import sys
import time
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

sys.dont_write_bytecode = True
from islands import LICENSES, Island  # noqa: E402
from lab import NEWEST, NO_CAPS, PROJECT, Lab, Record, expand, lab_up, wait_until  # noqa: E402

VARIABLES = dict(SLURMD="0", CPU_NODES="0", GPU_NODES="0", CLEANUP="0",
                 SCHED="bf_interval=1,sched_interval=1,batch_sched_delay=0,bf_hetjob_immediate")
# Seconds: for a job that somebody was evicted for, and for Slurm to act on one that is left to it.
START_LIMIT, DECLINED_START_LIMIT, QUIET = 180, 25, 5
EVICTS, FAILS = "run evicts, and the job starts", "run evicts, and the job DOES NOT START"
DECLINED, DECLINED_IN_VAIN = "declined; Slurm preempts and starts the job", "declined; Slurm preempts in vain"
DELAYED = "nobody is evicted; the head start is never lifted"
FAULTS = (FAILS, DELAYED, "evictions: wasted", "evictions: unplanned", "reservations left")


@dataclass
class View:
    """What the last poll showed."""
    lab: Lab
    now: float = 0
    jobs: dict[str, Record] = field(default_factory=dict)
    reservations: str = ""
    planned_victims: dict[str, set[str]] = field(default_factory=dict)
    # The jobs for which `run` has signalled a victim or had Slurm preempt one.
    evicting: set[str] = field(default_factory=set)

    def poll(self) -> None:
        self.now = time.time()
        self.jobs = {record["JobId"]: record for record in self.lab.show("job")}
        self.reservations = self.lab.shell("scontrol -o show reservation")
        self.lab.run_pid()
        for event in self.lab.events():
            if event["event"] in ("committed", "repaired"):
                self.planned_victims.setdefault(event["job"], set()).update(event["victims"])
            elif event["event"] == "signalled":
                self.evicting.add(event["for_job"])

    def components(self, job: str) -> list[Record]:
        return [record for record in self.jobs.values() if record.get("HetJobId") == job]


def runs(record: Record) -> bool:
    return record["JobState"] in ("RUNNING", "CONFIGURING")


def is_evicted(record: Record) -> bool:
    return not runs(record) or record["Restarts"] != "0" or record.get("PreemptTime", "").isdigit()


class Case:
    """One filling of an island and one hetjob. Its generators yield to wait for the next poll."""

    def __init__(self, name: str, island: Island, view: View) -> None:
        rng = Random(name)
        self.name, self.island, self.view, self.lab = name, island, view, view.lab
        self.filling, self.options = island.filling(rng), island.hetjob(rng)
        self.running: dict[str, tuple[str, set[str]]] = {}
        self.evicted: set[str] = set()
        self.job = ""

    def play(self, tally: Counter[str]) -> Iterator[None]:
        yield from self.fill()
        self.job, = self.lab.submit([self.options])
        found = (yield from self.judge()) if self.job.isdigit() else Counter([f"sbatch refuses: {self.job.split(': ')[-1]}"])
        tally.update(found)
        if any(found[it] for it in (*FAULTS, DECLINED, DECLINED_IN_VAIN, "evictions: needless")):
            self.describe(found)
            self.lab.keep |= any(found[it] for it in FAULTS)
        if jobs := [job for job in (self.job, *self.running) if job.isdigit()]:
            self.lab.shell(f"scancel -Q {' '.join(jobs)}")
        yield
        yield

    def fill(self) -> Iterator[None]:
        jobs = {job: options for job, options in zip(self.lab.submit(self.filling), self.filling) if job.isdigit()}
        yield
        yield
        if waiting := [job for job in jobs if not runs(self.view.jobs[job])]:
            self.lab.shell(f"scancel -Q {' '.join(waiting)}")
        self.running = {job: (options, expand(self.view.jobs[job]["NodeList"]))
                        for job, options in jobs.items() if job not in waiting}

    def await_start(self) -> Generator[None, None, bool]:
        view, submitted = self.view, time.time()
        evicted_at, left_at = math.inf, submitted
        while True:
            yield
            self.evicted |= {job for job in self.running if job not in view.jobs or is_evicted(view.jobs[job])}
            components = view.components(self.job)
            if components and all(map(runs, components)):
                return True
            if self.job in view.evicting or f"hetplan-{self.job}-" in view.reservations:
                left_at = view.now
                limit = math.inf
            elif self.evicted:
                evicted_at = min(evicted_at, view.now)
                limit = evicted_at + DECLINED_START_LIMIT
            else:
                begins = [int(it["EligibleTime"]) for it in components if it["EligibleTime"].isdigit()]
                limit = max([left_at, *begins]) + QUIET
            if view.now > min(limit, submitted + START_LIMIT):
                return False

    def judge(self) -> Generator[None, None, Counter[str]]:
        starts = yield from self.await_start()
        # `run` logs a pass when it is over, so the events may lag behind Slurm.
        limit = self.view.now + START_LIMIT
        while starts and f"hetplan-{self.job}-" in self.view.reservations and self.view.now < limit:
            yield
        planned = self.view.planned_victims.get(self.job)
        if not self.evicted:
            if not starts and any(it["Reason"] == "BeginTime" for it in self.view.components(self.job)[:1]):
                return Counter([DELAYED])
            waits = "waits" if planned is None else "waits after a commitment"
            return Counter([f"nobody is evicted; the job {'starts' if starts else waits}"])
        if self.job not in self.view.evicting:
            return Counter([DECLINED if starts else DECLINED_IN_VAIN])
        used = set().union(*(expand(it["NodeList"]) for it in self.view.components(self.job) if starts))
        return +Counter({
            EVICTS if starts else FAILS: 1,
            "evictions": len(self.evicted),
            "evictions: wasted": sum(not self.running[job][1] & used for job in self.evicted),
            "evictions: unplanned": len(self.evicted - (planned or set())),
            "evictions: needless": sum(map(self.fits_again, self.evicted)) if starts else 0,
            "reservations left": starts and f"hetplan-{self.job}-" in self.view.reservations,
        })

    def fits_again(self, victim: str) -> bool:
        if victim in self.view.jobs and runs(self.view.jobs[victim]):
            return True
        # Without the priority, the answer counts the jobs that wait.
        test = f"sbatch --test-only --priority=4000000000 {self.running[victim][0]} --wrap true 2>&1 || true"
        start = re.search(r"to start at (\d+)", self.lab.shell(test))
        return bool(start and int(start[1]) <= time.time() + 1)

    def describe(self, found: Counter[str]) -> None:
        lines = [f"case {self.name}, job {self.job}: {dict(found)}", self.island.summary(), f"sbatch {self.options}"]
        lines += [f"Slurm: {it['JobState']} {it['Reason']} {it['NodeList']}" for it in self.view.components(self.job)]
        lines += [f"{'EVICTED' if job in self.evicted else 'running'} {job}: {options}"
                  for job, (options, _) in self.running.items()]
        lines += [line for line in self.lab.log.read_text().splitlines() if re.search(rf"job {self.job}\b", line)][:12]
        print(*lines, sep="\n  ", file=sys.stderr, flush=True)


def long_head_start() -> str:
    """With it Slurm acts only on a job that `run` has left to it, however busy the machine is."""
    lua, count = re.subn(r"seconds = 15\b", "seconds = 3600", (PROJECT / "conf/job_submit.lua").read_text())
    assert count == 1
    return lua


@contextmanager
def random_site(seed: int, args: argparse.Namespace, grace: int = 1) -> Iterator[tuple[Lab, list[Island]]]:
    """A lab of random islands, with `hetplan run` at work."""
    rng = Random(seed)
    islands = [Island(name, rng) for name in "abcdefghijklmnopqrstuvwxyz"[:args.islands]]
    partitions = [partition for island in islands for partition in island.partitions]
    conf = [f"Licenses={','.join(f'{island.name}lic:{LICENSES}' for island in islands)}", "KillWait=1", "MinJobAge=10",
            "JobSubmitPlugins=lua",
            f"SelectTypeParameters={rng.choice(['CR_Core_Memory', 'CR_Core_Memory', 'CR_CPU_Memory'])}",
            *["PreemptParameters=send_user_signal"] * (seed % 4 == 3), *(line for it in partitions for line in it.conf())]
    files = {
        "gres.conf": "".join(it.gres_conf() for it in partitions), "hetplan.conf": f"Partitions=ALL\n{NO_CAPS}",
        "job_submit.lua": long_head_start(),
        "topology.yaml": "- topology: none\n  cluster_default: true\n  flat: true\n"
                         + "".join(it.topology_yaml() for it in partitions),
    }
    with lab_up(args.hetplan, NEWEST, VARIABLES | dict(GRACE=str(grace)), conf, files) as lab:
        lab.shell(f"sacctmgr -i add qos middle Priority=5 GraceTime={grace + 1} PreemptMode=cancel\n"
                  "sacctmgr -i modify user slurm set QOS+=middle\n" + "".join(it.accounting() for it in islands))
        wait_until("the controller knows the accounts", lambda: f"Account={islands[-1].name}team UserName=slurm"
                   in lab.shell("scontrol -o show assoc_mgr flags=assoc"))
        if seed % 2:
            lab.set_up()
        lab.start_run("--interval", "1")
        yield lab, islands


def play_lab(seed: int, args: argparse.Namespace, tally: Counter[str]) -> None:
    with random_site(seed, args) as (lab, islands):
        view = View(lab)

        def turns(island: Island) -> Iterator[None]:
            for turn in range(args.turns):
                if tally[EVICTS] + tally[FAILS] < args.cases:
                    yield from Case(f"{seed}/{island.name}/{turn}", island, view).play(tally)

        players = [turns(island) for island in islands]
        while players := [player for player in players if next(player, "ended") is None]:
            time.sleep(1)
            view.poll()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hetplan", type=Path)
    for option, default in dict(seed=0, cases=200, islands=16, turns=5).items():
        parser.add_argument(f"--{option}", type=int, default=default)
    args = parser.parse_args()
    tally: Counter[str] = Counter()
    seed = args.seed
    while (evicting := tally[EVICTS] + tally[FAILS]) < args.cases:
        play_lab(seed, args, tally)
        if tally[EVICTS] + tally[FAILS] == evicting:
            sys.exit(f"run evicted nobody with seed {seed}: {dict(tally)}")
        seed += 1
    print(f"seeds {args.seed} to {seed - 1}")
    for outcome in sorted({*tally, *FAULTS}):
        print(f"{tally[outcome]:6}  {outcome}")
    declined = tally[DECLINED] + tally[DECLINED_IN_VAIN]
    print(f"declined: {declined} of the {declined + evicting} cases with a preemption, {declined / (declined + evicting):.1%}")
    sys.exit(any(tally[fault] for fault in FAULTS))


if __name__ == "__main__":
    main()
