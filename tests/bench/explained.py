#!/usr/bin/env python3
"""Checks that what `hetplan explain` tells an ordinary user, who cannot see the store, is what then happens.

    tests/bench/explained.py HETPLAN [--seed 2000] [--cases 50] [--islands 10]

The clusters and the hetjobs are those of evictions.py. Each job is explained while `run` is stopped, before it has seen
the job. A job that gets a commitment is explained again during its victims' grace time, from the reservations alone.
An answer is true if it names exactly the jobs that are then evicted. For a job that it leaves to Slurm, it is true if
`run` evicts nobody.

The exit status is 1 if an answer was untrue.
"""
import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

sys.dont_write_bytecode = True
from evictions import Case, View, random_site, runs  # noqa: E402
from lab import Lab  # noqa: E402

# Seconds: long enough to ask again.
GRACE = 20


@dataclass
class Answer:
    when: str
    victims: set[str]
    is_left_to_slurm: bool
    reason: str


def explain(lab: Lab, job: str, when: str) -> Answer:
    told = json.loads(subprocess.run(lab.hetplan("explain", job, "--json"), stdout=subprocess.PIPE, check=True,
                                     env=lab.environment | {"LAB_USER": "user1"}).stdout)
    is_left = any(note.startswith("Left to Slurm") for note in told["notes"])
    return Answer(when, {victim["job"] for victim in told.get("evicts", [])}, is_left, told.get("reason", ""))


def together(view: View, steps: Iterable[Iterator[None]]) -> None:
    players = list(steps)
    while players := [player for player in players if next(player, "ended") is None]:
        time.sleep(1)
        view.poll()


def follow(case: Case, first: Answer, tally: Counter[str]) -> Iterator[None]:
    view, answers, has_asked = case.view, [first], False
    for _ in case.await_start():
        if case.job in view.evicting and not has_asked:
            has_asked, again = True, explain(case.lab, case.job, "during the grace time")
            view.poll()
            # A victim that has left is no longer listed.
            if all(job in view.jobs and runs(view.jobs[job]) for job in view.planned_victims[case.job]):
                answers.append(again)
            else:
                tally["during the grace time: not judged, since a victim had left"] += 1
        yield
    for answer in answers:
        is_true = case.job not in view.evicting if answer.is_left_to_slurm else answer.victims == case.evicted
        said = "left to Slurm" if answer.is_left_to_slurm else "victims named" if answer.victims else "nobody evicted"
        tally[f"{answer.when}: {said}, {'true' if is_true else 'UNTRUE'}"] += 1
        if not is_true:
            print(answer, file=sys.stderr)
            case.describe(Counter())


def play_round(cases: list[Case], view: View, tally: Counter[str]) -> int:
    """Returns how many jobs sbatch accepted."""
    lab = view.lab
    together(view, (case.fill() for case in cases))
    enforcer = lab.run_pid()
    assert enforcer and lab.enforcer
    os.kill(enforcer, signal.SIGSTOP)
    try:
        for case, job in zip(cases, lab.submit(case.options for case in cases)):
            case.job = job
        answers = [(case, explain(lab, case.job, "before run has seen the job")) for case in cases if case.job.isdigit()]
    finally:
        # nsenter has stopped with its child.
        for process in enforcer, lab.enforcer.pid:
            os.kill(process, signal.SIGCONT)
    together(view, (follow(case, answer, tally) for case, answer in answers))
    lab.shell("scancel -Q -u slurm")
    return len(answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hetplan", type=Path)
    for option, default in dict(seed=2000, cases=50, islands=10).items():
        parser.add_argument(f"--{option}", type=int, default=default)
    args = parser.parse_args()
    tally: Counter[str] = Counter()
    done, seed = 0, args.seed
    while done < args.cases:
        with random_site(seed, args, GRACE) as (lab, islands):
            view = View(lab)
            cases = [Case(f"{seed}/{island.name}", island, view) for island in islands[:args.cases - done]]
            done += play_round(cases, view, tally)
        print(f"after seed {seed}, {done} jobs: {dict(tally)}", file=sys.stderr, flush=True)
        seed += 1
    for outcome, times in sorted(tally.items()):
        print(f"{times:6}  {outcome}")
    sys.exit(any("UNTRUE" in outcome for outcome in tally))


if __name__ == "__main__":
    main()
