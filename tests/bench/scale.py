#!/usr/bin/env python3
"""Plans seeded clusters from 1,000 to 10,000 nodes, and the hard shapes, side by side in one run.

    tests/bench/scale.py HETPLAN [--seed 1] [--keep DIR]

Figures are the CPU time and peak memory of the whole process. The exit status is 1 when a target is missed.
"""
import argparse
import random
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.dont_write_bytecode = True
from clusters import Cluster, Component, Result, Size, plan  # noqa: E402

LARGEST = 10_000
LONGEST_WINDOW = 43_200
DEPENDENT = 100_000


def busy(seed: int, nodes: int, pending: int, window_minutes: int) -> Cluster:
    cluster = Cluster(random.Random(seed), window_minutes)
    cluster.add_nodes(nodes)
    cluster.fill(widest_share=16, preemptible=0.5)
    cluster.queue(pending)
    return cluster


def all_differ(seed: int) -> Cluster:
    cluster = busy(seed, LARGEST, 0, LONGEST_WINDOW)
    rng = cluster.rng
    for number in range(100_000):
        partition = "gpu" if rng.random() < 0.2 else "cpu"
        nodes = cluster.shape(partition, len(cluster.partitions[partition]) // 8).nodes
        size = Size(rng.randint(1, 64), 1000 + number * 2, rng.randint(1, 4) * (partition == "gpu"))
        cluster.submit([Component(partition, nodes, size)], "normal", cluster.minutes(10))
    return cluster


def million_tasks(seed: int) -> Cluster:
    cluster = busy(seed, LARGEST, 0, LONGEST_WINDOW)
    cluster.submit([Component("cpu", 1, Size(1, 1000))], "normal", 60, "ArrayTaskId=1-1000000")
    return cluster


def many_components(seed: int) -> Cluster:
    cluster = busy(seed, LARGEST, 0, LONGEST_WINDOW)
    cluster.submit([cluster.shape(cluster.rng.choice(["cpu", "gpu", "all"]), 64) for _ in range(128)], "high", 240)
    return cluster


def many_victims(seed: int) -> Cluster:
    """The 2,000 nodes each lose ten jobs."""
    cluster = Cluster(random.Random(seed), LONGEST_WINDOW)
    cluster.add_nodes(LARGEST)
    for partition in ("cpu", "gpu"):
        for place, node in enumerate(cluster.partitions[partition]):
            has = cluster.free[node]
            jobs_on_node = 10 if place % 4 == 0 else 1
            for _ in range(jobs_on_node):
                size = Size(has.cpus // jobs_on_node, has.memory_mb // jobs_on_node - cluster.rng.randrange(5000))
                cluster.run(Component(partition, 1, size), "low" if jobs_on_node > 1 else "high", [node])
    cluster.submit([Component("all", 1700, Size(64, 200_000)), Component("gpu", 300, Size(64, 200_000, 4))], "high", 240)
    return cluster


def just_fails(seed: int) -> Cluster:
    """Each component fits the window's free nodes, but together they want one more than there ever are."""
    cluster = busy(seed, LARGEST, 0, LONGEST_WINDOW)
    cluster.lines.append("ReservationName=repairs StartTime=now EndTime=now+60days Nodes=c1 Users=root")
    cluster.queue(5000)
    halves = [Component("all", LARGEST // 2, Size(1, 1000)), Component("cpu", LARGEST // 2, Size(1, 1000))]
    cluster.submit(halves, "low", 60)
    return cluster


def dependent(seed: int, dependency: Callable[[int], str]) -> Cluster:
    """Small jobs of one user and name, in the order of their ids. `dependency` gets each id."""
    cluster = Cluster(random.Random(seed), LONGEST_WINDOW)
    cluster.add_nodes(1000)
    for number in range(1, DEPENDENT + 1):
        cluster.lines.append(f"JobId={number} JobName=step Partition=cpu QOS=low TimeLimit=10 {dependency(number)}")
    return cluster


def singleton_chain(seed: int) -> Cluster:
    return dependent(seed, lambda number: "Dependency=singleton")


def afterok_chain(seed: int) -> Cluster:
    """Each job waits for the one behind it in the queue."""
    return dependent(seed, lambda number: f"Dependency=afterok:{number + 1}" * (number < DEPENDENT))


def one_name(seed: int) -> Cluster:
    return dependent(seed, lambda number: "Dependency=singleton" * (number % 2))


def long_lists(seed: int) -> Cluster:
    """The first ten jobs each wait for a tenth of the others."""
    def parents(number: int) -> str:
        return "Dependency=afterok:" + ":".join(map(str, range(number + 10, DEPENDENT, 10)))
    return dependent(seed, lambda number: parents(number) if number <= 10 else "")


def after_an_array(seed: int) -> Cluster:
    """Half are tasks with records of their own. The others wait for one task, or for all."""
    half = DEPENDENT // 2

    def fields(number: int) -> str:
        if number <= half:
            return f"ArrayJobId=1 ArrayTaskId={number}"
        return "Dependency=afterok:1" + f"_{number - half}" * (number % 2)
    return dependent(seed, fields)


HARD_SHAPES: dict[str, Callable[[int], Cluster]] = {
    "100,000 jobs that all differ": all_differ, "an array of a million tasks": million_tasks,
    "a hetjob of 128 components": many_components, "2,000 nodes over 20,000 victims": many_victims,
    "a hetjob that just fails to fit": just_fails, "a singleton chain": singleton_chain,
    "an afterok chain": afterok_chain, "jobs of one name, half singleton": one_name,
    "long dependency lists": long_lists, "jobs that wait for an array": after_an_array,
}


def report(name: str, result: Result) -> None:
    jobs = result.plan["jobs"]
    started, victims = sum(job["start"] is not None for job in jobs), sum(len(job["victims"]) for job in jobs)
    print(f"{name:34} {result.cpu_seconds:7.3f} s {result.peak_mb:5.0f} MB  "
          f"{started:6} of {len(jobs):6} entries start, {victims} victims", flush=True)


def cycle_seconds(result: Result) -> float:
    """From the line that -v logs."""
    [(figure, unit)] = re.findall(r"planned the queue.* took=([\d.]+)(m?s)", result.log)
    return float(figure) / (1000 if unit == "ms" else 1)


def explain_and_report(program: Path, seed: int, directory: Path) -> dict[str, bool]:
    """Explains the last job with a start, under Slurm's default bf_max_time."""
    scenario = busy(seed, LARGEST, 20_000, LONGEST_WINDOW).write(directory / "explain.txt", max_time=30)
    alone = plan(program, scenario)
    report("10,000 nodes, 20,000 jobs", alone)
    page = plan(program, scenario, "-v", "--report", str(directory / "plan.html"))
    report("the same with --report", page)
    last = [job["id"] for job in alone.plan["jobs"] if job["state"] == "planned"][-1]
    explained = plan(program, scenario, last, subcommand="explain")
    print(f"{'explain of its last job':34} {explained.cpu_seconds:7.3f} s {explained.peak_mb:5.0f} MB  "
          f"{len(explained.plan['help'])} suggestions")
    return {"--report plans once": page.log.count("planned the queue") == 1,
            "explain tries every change": explained.plan["help_complete"]}


def measure(program: Path, seed: int, directory: Path) -> dict[str, bool]:
    results = []
    for nodes, pending, window in [(1000, 2000, 2880), (3000, 15_000, 14_400), (LARGEST, 100_000, LONGEST_WINDOW)]:
        cluster = busy(seed, nodes, pending, window)
        scenario = cluster.write(directory / f"busy-{nodes}.txt")
        runs = sorted((plan(program, scenario) for _ in range(3 if nodes < LARGEST else 1)), key=lambda run: run.cpu_seconds)
        results.append(runs[len(runs) // 2])
        report(f"{nodes:,} nodes, {pending:,} jobs", results[-1])
    small, large = results[0], results[-1]
    growth = (large.cpu_seconds / 100_000) / (small.cpu_seconds / 2000)
    cut = plan(program, cluster.write(directory / "cut.txt", max_time=1), "-v")
    print(f"A job costs {growth:.1f} times as much. With bf_max_time=1 the cycle took {cycle_seconds(cut):.3f} s.")
    targets = {
        "half of the jobs get a start": sum(job["start"] is not None for job in large.plan["jobs"]) >= 50_000,
        "a job costs at most 5 times as much": growth <= 5, "under 1 GB": large.peak_mb < 1024,
        "bf_max_time holds": not cut.plan["complete"] and cycle_seconds(cut) <= 1.05,
    }
    targets |= explain_and_report(program, seed, directory)
    for name, shape in HARD_SHAPES.items():
        result = plan(program, shape(seed).write(directory / f"{shape.__name__}.txt"))
        report(name, result)
        targets[name] = result.cpu_seconds <= large.cpu_seconds and result.peak_mb < 1024
    return targets


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hetplan", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="an existing directory in which to leave the scenarios and plans")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        missed = [name for name, met in measure(args.hetplan, args.seed, args.keep or Path(scratch)).items() if not met]
    print("Missed: " + "; ".join(missed) if missed else "Every target is met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
