#!/usr/bin/env python3
"""Compares hetplan's victims with an exact solver's, on clusters of 50 to 500 nodes.

    tests/bench/victims.py HETPLAN [--cases 100] [--seed 0] [--seconds 20]

The Python that runs this must have HiGHS (pip install highspy). Harm is compared on the highest QOS
priority, GPUs and CPUs. The exit status is 1 when a target is missed.
"""
import argparse
import itertools
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import highspy

sys.dont_write_bytecode = True
from clusters import PREEMPTIBLE, QOS_PRIORITY, Cluster, Component, Running, Size, plan  # noqa: E402

Harm = tuple[int, int, int]


def case(seed: int) -> tuple[Cluster, list[Component]]:
    rng = random.Random(seed)
    cluster = Cluster(rng, 2880)
    cluster.add_nodes(int(50 * 10 ** rng.random()))
    cluster.fill(widest_share=rng.choice([4, 8, 16]), preemptible=0.7)
    job = []
    for partition in rng.choice([["cpu", "gpu"], ["cpu", "gpu"], ["all", "gpu"], ["cpu", "cpu", "gpu"]]):
        quarters = rng.choice([2, 3, 4, 4])
        size = Size(16 * quarters, 1024 * rng.randint(8, 60) * quarters, quarters * (partition == "gpu"))
        job.append(Component(partition, rng.randint(1, max(2, len(cluster.partitions[partition]) // 6)), size))
    cluster.submit(job, "high", 60)
    return cluster, job


def harm(victims: list[Running]) -> Harm:
    return (max((QOS_PRIORITY[victim.qos] for victim in victims), default=0),
            sum(victim.size.gpus * len(victim.nodes) for victim in victims),
            sum(victim.size.cpus * len(victim.nodes) for victim in victims))


def free_without(cluster: Cluster, victims: list[Running]) -> dict[str, Size]:
    free = dict(cluster.free)
    for victim in victims:
        free |= {node: Size(*(a + b for a, b in zip(free[node], victim.size))) for node in victim.nodes}
    return free


def fits(cluster: Cluster, job: list[Component], victims: list[Running]) -> bool:
    """By Hall's theorem."""
    free = free_without(cluster, victims)
    usable = [{node for node in cluster.partitions[part.partition] if free[node].holds(part.size)} for part in job]
    groups = (group for size in range(len(job)) for group in itertools.combinations(range(len(job)), size + 1))
    return all(len(set().union(*(usable[at] for at in group))) >= sum(job[at].nodes for at in group) for group in groups)


def solve(cluster: Cluster, job: list[Component], seconds: float) -> Harm | None:
    """The least harm, or None if the solver proves none in time."""
    ceilings = ([each for each in cluster.running if each.qos in PREEMPTIBLE[:count]] for count in range(3))
    allowed = next(victims for victims in ceilings if fits(cluster, job, victims))
    model = highspy.Highs()
    for option, value in {"output_flag": False, "time_limit": seconds, "mip_rel_gap": 0.0, "threads": 1}.items():
        model.setOptionValue(option, value)
    gpu_weight = harm(allowed)[2] // 16 + 1
    goes = [model.addBinary(obj=harm([victim])[1] * gpu_weight + harm([victim])[2] // 16) for victim in allowed]
    most = free_without(cluster, allowed)
    takes = [{node: model.addBinary() for node in cluster.partitions[part.partition] if most[node].holds(part.size)} for part in job]
    for part, nodes in zip(job, takes):
        model.addConstr(sum(nodes.values()) == part.nodes)
    for node, free in cluster.free.items():
        takers = [(part.size, nodes[node]) for part, nodes in zip(job, takes) if node in nodes]
        tenants = [(victim.size, gone) for victim, gone in zip(allowed, goes) if node in victim.nodes]
        if takers:
            model.addConstr(sum(taken for _, taken in takers) <= 1)
        for lane in range(3):
            if short := [(size[lane] - free[lane]) * taken for size, taken in takers if size[lane] > free[lane]]:
                model.addConstr(sum(short) <= sum(size[lane] * gone for size, gone in tenants))
        for held, gone in tenants:
            if needing := [taken for size, taken in takers if not most[node].less(held).holds(size)]:
                model.addConstr(sum(needing) <= gone)
    model.run()
    if model.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    return harm([victim for victim, gone in zip(allowed, goes) if model.val(gone) > 0.5])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hetplan", type=Path)
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=20, help="the solver's time for each case")
    args = parser.parse_args()
    pairs: list[tuple[Harm, Harm]] = []
    cases, reducible, our_seconds, their_seconds = 0, 0, 0.0, 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for seed in itertools.count(args.seed):
            cluster, job = case(seed)
            if fits(cluster, job, []) or not fits(cluster, job, [each for each in cluster.running if each.qos in PREEMPTIBLE]):
                continue
            result = plan(args.hetplan, cluster.write(Path(scratch, "case.txt")))
            named = {int(victim["id"]) for victim in result.plan["jobs"][0]["victims"]}
            victims = [each for each in cluster.running if each.id in named]
            if not fits(cluster, job, victims):
                raise SystemExit(f"seed {seed}: the job does not fit")
            reducible += any(fits(cluster, job, [other for other in victims if other is not spared]) for spared in victims)
            began = time.process_time()
            if best := solve(cluster, job, args.seconds):
                pairs.append((harm(victims), best))
            cases, our_seconds, their_seconds = cases + 1, our_seconds + result.cpu_seconds, their_seconds + time.process_time() - began
            if best and best != harm(victims):
                print(f"seed {seed}, {len(cluster.free)} nodes: {harm(victims)} against {best}", flush=True)
            if cases == args.cases:
                break
    equal = statistics.mean(ours == best for ours, best in pairs)
    gpus, cpus = (statistics.mean(ours[at] / best[at] - 1 for ours, best in pairs if best[at]) for at in (1, 2))
    print(f"{cases} cases, {reducible} reducible; HiGHS proved {len(pairs)}, of which {equal:.1%} are equal. On average "
          f"{gpus:+.2%} GPUs and {cpus:+.2%} CPUs. CPU time: hetplan {our_seconds:.1f} s, HiGHS {their_seconds:.1f} s.")
    return reducible > 0 or equal < 0.95 or max(gpus, cpus) > 0.02


if __name__ == "__main__":
    sys.exit(main())
