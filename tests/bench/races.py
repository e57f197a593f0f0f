#!/usr/bin/env python3
"""Runs named sets of the races of tests/lab/hetjob-race, each in a lab of its own, and prints a table.

    tests/bench/races.py HETPLAN SET... [--release R]... [--alone] [--at-once 3] [--interval 1] [--together]

    plain           the five hetjob scenes
    oversubscribe   the same with OverSubscribe=YES on every partition
    tree            the same with a tree in topology.yaml
    minutes         the same with a generous GrpTRESMins
    segment         a hetjob with --segment, in blocks
    bound-gpus      a hetjob whose GPUs are tied to sockets
    setup           the five scenes after `hetplan setup --apply`; before 25.05 with min_exempt_priority
    user-signal     the same with send_user_signal
    all-jobs        the three scenes of ordinary jobs and an array, under Jobs=all
    all-jobs-setup  the same after `hetplan setup --apply`
    all-jobs-het    the five hetjob scenes, set up likewise
    many-tasks      an array of 32 small tasks, set up likewise
    idle            a hetjob on idle nodes
    all-jobs-idle   ordinary jobs on idle nodes under Jobs=all: one that could preempt, and one that cannot
    capped          a hetjob that a cap declines; the wait ends when Slurm begins to preempt

--alone adds each race without hetplan and its Lua. --together runs a set's scenes side by side in one lab, which
costs less and slows each a little. The exit status is 1 if a race with hetplan has a fault; seconds are not judged.
"""
import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
from lab import EXEMPT_PRIORITY, LUA, PROJECT, RELEASE, Lab, holds_within, lab_up  # noqa: E402

HETJOB_SCENES = ("backlog", "rivals", "small-bite", "uneven", "exclusive")
ORDINARY_SCENES = ("wide-rivals", "wide-uneven", "array")
BLOCKS = """- topology: racks
  cluster_default: true
  block:
    block_sizes: [3]
    blocks:
      - {block: b0, nodes: "cpu[1-3]"}
      - {block: b1, nodes: "gpu[1-3]"}
      - {block: b2, nodes: "gpu[4-6]"}
"""


def tree(partitions: Sequence[str]) -> dict[str, str]:
    leaves = {f"{name}-s{first}": f"{name}[{first}-{first + 1}]" for name in partitions for first in (1, 3)}
    lines = ["- topology: fabric", "  cluster_default: true", "  tree:", "    switches:",
             f'      - {{switch: root, children: "{",".join(leaves)}"}}',
             *(f'      - {{switch: {leaf}, nodes: "{nodes}"}}' for leaf, nodes in leaves.items()), ""]
    return {"topology.yaml": "\n".join(lines)}


def all_jobs(_: Sequence[str]) -> dict[str, str]:
    lua = Path(LUA["JOB_SUBMIT"]).read_text().replace('local jobs = "hetjobs"', 'local jobs = "all"')
    return {"hetplan.conf": "Jobs=all\n", "job_submit.lua": lua.replace('skip_qos = ""', 'skip_qos = "low,urgent"')}


@dataclass(frozen=True)
class Site:
    scenes: Sequence[str] = HETJOB_SCENES
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Callable[[Sequence[str]], Mapping[str, str]] = lambda partitions: {}
    partition_keys: str = ""
    commands: str = ""
    # PreemptParameters, at a site that is set up for real preemption.
    set_up: Sequence[str] | None = None
    is_capped: bool = False


SITES = {
    "plain": Site(),
    "oversubscribe": Site(partition_keys="OverSubscribe=YES"),
    "tree": Site(files=tree, partition_keys="Topology=fabric"),
    "minutes": Site(commands="sacctmgr -i modify account lab set GrpTRESMins=cpu=100000000,gres/gpu=10000000"),
    "segment": Site(["segment"], dict(CPU_NODES="3", GPU_NODES="6"), lambda _: {"topology.yaml": BLOCKS}),
    "bound-gpus": Site(["bound-gpus"], dict(CPU_NODES="1", GPU_NODES="2", BOUND_GPUS="1")),
    "setup": Site(set_up=[]),
    "user-signal": Site(set_up=["send_user_signal"]),
    "all-jobs": Site(ORDINARY_SCENES, files=all_jobs),
    "all-jobs-setup": Site(ORDINARY_SCENES, files=all_jobs, set_up=[]),
    "all-jobs-het": Site(files=all_jobs, set_up=[]),
    "many-tasks": Site(["many-tasks"], files=all_jobs, set_up=[]),
    "idle": Site(["idle"]),
    "all-jobs-idle": Site(["idle-high", "idle-low"], files=all_jobs),
    "capped": Site(["small-bite"], files=lambda _: {"hetplan.conf": "MaxFencedNodesPerPlan=1\n"}, is_capped=True),
}


@dataclass(frozen=True)
class Race:
    name: str
    release: str
    scenes: Sequence[str]
    is_alone: bool


def faults(site: Site, result: Mapping[str, Any], lab: Lab) -> list[str]:
    found = {"no end": result["wait_s"] is None}
    if not site.is_capped:
        found |= {
            "evictions": result["evicted"] != result["needed"],
            "not preempted": site.set_up is not None and lab.release != "22.05" and result["preempted"] != result["needed"],
            "rollback": result["rollbacks"] > 0,
            # Else a race that hetplan declines and Slurm happens to win would pass.
            "no commitment": result["needed"] > 0 and not any(
                event["event"] == "committed" and event["job"].split("_")[0] == result["job"]
                for event in lab.events()),
        }
    return [fault for fault, is_found in found.items() if is_found]


def run(race: Race, args: argparse.Namespace) -> tuple[list[str], bool]:
    """The race's rows of the table, and whether it went without a fault."""
    site = SITES[race.name]
    partitions = [prefix + kind for prefix in ["", *"abcd"][:len(race.scenes)] for kind in ("cpu", "gpu")]
    parameters = [] if site.set_up is None else [*site.set_up, *[EXEMPT_PRIORITY] * (race.release == "24.11")]
    conf = [f"PreemptParameters={','.join(parameters)}"] if parameters else []
    variables = {**site.variables, **({} if race.is_alone else LUA), "COPIES": str(len(race.scenes) - 1)}
    with lab_up(args.hetplan, race.release, variables, conf, site.files(partitions)) as lab:
        lab.shell(site.commands)
        if site.partition_keys:
            lab.shell("".join(f"scontrol update PartitionName={name} {site.partition_keys}\n" for name in partitions))
        if not race.is_alone:
            if site.set_up is not None:
                lab.set_up()
            lab.start_run("--interval", args.interval)
        command: list[str | Path] = [PROJECT / "tests/lab/hetjob-race", lab.dir, *race.scenes, "--limit", args.limit]
        lines = subprocess.run(command + ["--until-preemption"] * site.is_capped, check=True, stdout=subprocess.PIPE)
        is_clean = holds_within(60, lambda: not lab.show("reservation"))
        rows = []
        for result in map(json.loads, lines.stdout.splitlines()):
            found = [] if race.is_alone else faults(site, result, lab) + ["reservation left"] * (not is_clean)
            lab.keep |= bool(found)
            figures = [result[key] for key in ("wait_s", "needed", "evicted", "preempted", "rollbacks")]
            rows.append(row(race.name, race.release, result["scene"], "Slurm" if race.is_alone else "hetplan",
                            *("-" if figure is None else figure for figure in figures), ", ".join(found)))
        return rows, not lab.keep


def row(*cells: object) -> str:
    return "{:14} {:6} {:11} {:8} {:>6} {:>6} {:>7} {:>9} {:>9}  {}".format(*cells).rstrip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hetplan", type=Path)
    parser.add_argument("sets", choices=SITES, nargs="+", metavar="SET")
    parser.add_argument("--release", action="append", help=f"of Slurm; may be repeated ({RELEASE})")
    parser.add_argument("--alone", action="store_true")
    parser.add_argument("--together", action="store_true")
    parser.add_argument("--at-once", type=int, default=3, help="labs")
    parser.add_argument("--interval", default="1", help="passed to `hetplan run`")
    parser.add_argument("--limit", default="180", help="seconds to wait for each job")
    args = parser.parse_args()
    races = [Race(name, release, scenes, is_alone)
             for name in args.sets for release in args.release or [RELEASE]
             for scenes in ([SITES[name].scenes] if args.together else [[scene] for scene in SITES[name].scenes])
             for is_alone in (False, True)[:1 + args.alone]]
    print(row("set", "Slurm", "scene", "under", "wait_s", "needed", "evicted", "preempted", "rollbacks", "faults"))
    all_pass = True
    with ThreadPoolExecutor(args.at_once) as pool:
        for rows, passes in pool.map(lambda race: run(race, args), races):
            print(*rows, sep="\n", flush=True)
            all_pass &= passes
    sys.exit(not all_pass)


if __name__ == "__main__":
    main()
