"""Seeded clusters for the benchmarks, written as scenarios (hetplan-snapshot(5))."""
import json
import os
import random
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

NOW = 1_767_225_600
QOS_PRIORITY = {"scavenger": 1, "low": 5, "normal": 10, "high": 100}
PREEMPTIBLE = ("scavenger", "low")


class Size(NamedTuple):
    """What a node has, or what a job takes on each of its nodes."""
    cpus: int
    memory_mb: int
    gpus: int = 0

    def less(self, other: "Size") -> "Size":
        return Size(*(mine - theirs for mine, theirs in zip(self, other)))

    def holds(self, other: "Size") -> bool:
        return self.cpus >= other.cpus and self.memory_mb >= other.memory_mb and self.gpus >= other.gpus


class Component(NamedTuple):
    partition: str
    nodes: int
    size: Size


class Running(NamedTuple):
    id: int
    qos: str
    nodes: list[str]
    size: Size


# The share of the nodes, the partition and the hardware of each type.
NODE_TYPES = {
    "c": (0.6, "cpu", Size(64, 256_000)), "m": (0.2, "cpu", Size(96, 768_000)),
    "g": (0.15, "gpu", Size(64, 256_000, 4)), "h": (0.05, "gpu", Size(128, 1_024_000, 8)),
}


@dataclass
class Cluster:
    rng: random.Random
    window_minutes: int
    lines: list[str] = field(default_factory=list)
    free: dict[str, Size] = field(default_factory=dict)
    partitions: dict[str, list[str]] = field(default_factory=lambda: {"cpu": [], "gpu": []})
    running: list[Running] = field(default_factory=list)
    last_id: int = 0

    def add_nodes(self, total: int) -> None:
        """Also the QOS, with limits that some users reach."""
        hostlists: dict[str, list[str]] = {"cpu": [], "gpu": []}
        for prefix, (share, partition, size) in NODE_TYPES.items():
            names = [f"{prefix}{number}" for number in range(1, max(1, round(total * share)) + 1)]
            hostlists[partition].append(f"{prefix}[1-{len(names)}]")
            self.free |= dict.fromkeys(names, size)
            self.partitions[partition] += names
            gres = f" Gres=gpu:{prefix}100:{size.gpus}" * bool(size.gpus)
            self.lines.append(f"NodeName={hostlists[partition][-1]} CPUs={size.cpus} RealMemory={size.memory_mb}{gres}")
        self.partitions["all"] = list(self.free)
        hostlists["all"] = hostlists["cpu"] + hostlists["gpu"]
        self.lines += [f"PartitionName={name} Nodes={','.join(lists)}" for name, lists in hostlists.items()]
        self.lines += [f"QOS={name} Priority={QOS_PRIORITY[name]} GraceTime=60" for name in PREEMPTIBLE]
        self.lines.append(f"QOS=normal Priority=10 MaxTRESPerUser=cpu={total * 16} MaxJobsPerUser={total // 10}")
        self.lines.append(f"QOS=high Priority=100 Preempt={','.join(PREEMPTIBLE)}")

    def shape(self, partition: str, widest: int) -> Component:
        """As backfill-race has them: half are slices of a node, half take 64 CPUs on many."""
        rng = self.rng
        nodes, quarters = (1, rng.choice([1, 1, 2, 3])) if rng.random() < 0.5 else (int(widest ** (rng.random() ** 2)), 4)
        gpus = quarters * (partition == "gpu")
        return Component(partition, max(1, nodes), Size(16 * quarters, 1024 * rng.randint(8, 60) * quarters, gpus))

    def minutes(self, least: int) -> int:
        return int(least * (2880 / least) ** self.rng.random())

    def describe(self, component: Component) -> str:
        size = component.size
        return (f"Partition={component.partition} NumNodes={component.nodes} NumTasks={component.nodes * size.cpus} "
                f"NtasksPerNode={size.cpus} MinMemoryNode={size.memory_mb}M" + f" TresPerNode=gres/gpu:{size.gpus}" * bool(size.gpus))

    def run(self, component: Component, qos: str, nodes: list[str]) -> None:
        self.last_id += 1
        self.running.append(Running(self.last_id, qos, nodes, component.size))
        self.free |= {node: self.free[node].less(component.size) for node in nodes}
        ran = self.rng.randint(1, 600)
        self.lines.append(f"JobId={self.last_id} UserId=user{self.rng.randrange(200)} QOS={qos} {self.describe(component)} "
                          f"NodeList={','.join(nodes)} StartTime=now-{ran}minutes TimeLimit={ran + self.minutes(120)}")

    def fill(self, widest_share: int, preemptible: float) -> None:
        """Starts jobs, on scattered nodes, until many in a row have not fitted."""
        for partition in ("cpu", "gpu"):
            names = self.partitions[partition]
            open_nodes, misses = dict.fromkeys(self.rng.sample(names, len(names))), 0
            while misses < 30:
                component = self.shape(partition, len(names) // widest_share)
                fitting = (node for node in open_nodes if self.free[node].holds(component.size))
                nodes = [node for _, node in zip(range(component.nodes), fitting)]
                misses = misses + 1 if len(nodes) < component.nodes else 0
                if not misses:
                    self.run(component, self.rng.choice(PREEMPTIBLE) if self.rng.random() < preemptible else "normal", nodes)
                    for node in nodes:
                        if not self.free[node].holds(Size(16, 8192, int(partition == "gpu"))):
                            del open_nodes[node]

    def submit(self, components: list[Component], qos: str, minutes: int, more: str = "") -> int:
        leader = self.last_id + 1
        shared = f"UserId=user{self.rng.randrange(200)} QOS={qos} Priority={self.rng.randrange(1, 10**6)} TimeLimit={minutes}"
        for offset, component in enumerate(components):
            self.lines.append(f"JobId={leader}{f'+{offset}' * (len(components) > 1)} {shared} {self.describe(component)} {more}")
        self.last_id += len(components)
        return leader

    def queue(self, pending: int) -> None:
        """5% are hetjobs, which may preempt, and so may as many other jobs."""
        for _ in range(pending):
            is_hetjob = self.rng.random() < 0.05
            partitions = ["cpu", "gpu"] if is_hetjob else ["gpu" if self.rng.random() < 0.2 else "cpu"]
            components = [self.shape(partition, len(self.partitions[partition]) // 8) for partition in partitions]
            self.submit(components, "high" if is_hetjob or self.rng.random() < 0.05 else "normal", self.minutes(10))

    def write(self, path: Path, max_time: int = 3600) -> Path:
        options = f"bf_window={self.window_minutes},bf_resolution=600,bf_max_job_test=1000000,bf_max_time={max_time}"
        settings = [f"Now={NOW}", f"SchedulerParameters={options}", "AccountingStorageEnforce=limits"]
        path.write_text("\n".join([*settings, *self.lines, ""]))
        return path


class Result(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_mb: float
    plan: dict[str, Any]
    log: str


def plan(program: Path, scenario: Path, *options: str, subcommand: str = "plan") -> Result:
    """One whole process, reading and writing included."""
    output, log = scenario.with_suffix(".json"), scenario.with_suffix(".log")
    # Through time(1), because a child of this process would begin with its peak of memory.
    command = ["/usr/bin/time", "-f", "%U %S %M", str(program), subcommand, "--snapshot", str(scenario), "--json", *options]
    with output.open("w") as out, log.open("w") as err:
        began = time.perf_counter()
        child = subprocess.Popen(command, stdout=out, stderr=err, env={"TZ": "UTC"})
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - began
    if status:
        raise SystemExit(log.read_text())
    peak = int(log.read_text().split()[-1]) / 1024
    return Result(usage.ru_utime + usage.ru_stime, wall, peak, json.loads(output.read_text()), log.read_text())
