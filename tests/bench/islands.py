"""Seeded parts of a GPU cluster that share nothing, the jobs that fill them, and hetjobs that ask for them."""
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

MEMORY = 64000
GPUS = 4
LICENSES = 4
GPU_STYLES = 9
MEMORY_STYLES = [[""], [""], ["--mem=16000", "--mem=40000", "--mem=0"], ["--mem=16000", "--mem=40000"],
                 ["--mem-per-cpu=2000", "--mem-per-cpu=3000"], ["--mem-per-gpu=8000"]]


def sometimes(rng: Random, share: float, *choices: str) -> str:
    return rng.choice(choices) if rng.random() < share else ""


def words(*parts: str) -> str:
    return " ".join(part for part in parts if part)


@dataclass(frozen=True)
class Partition:
    name: str
    nodes: int
    cores: int
    threads: int
    gpus: int
    is_bound: bool
    topology: str  # flat, tree or block
    keys: str

    @property
    def cpus(self) -> int:
        return self.cores * self.threads

    @property
    def node_list(self) -> str:
        return f"{self.name}[1-{self.nodes}]"

    def conf(self) -> list[str]:
        # A name that does not resolve stalls the controller for seconds.
        addresses = ",".join(["127.0.0.1"] * self.nodes)
        shape = f"Sockets=2 CoresPerSocket={self.cores // 2} ThreadsPerCore={self.threads} RealMemory={MEMORY}"
        return [words(f"NodeName={self.node_list} NodeAddr={addresses} State=CLOUD {shape}",
                      f"Gres=gpu:a100:{self.gpus}" * bool(self.gpus)),
                words(f"PartitionName={self.name} Nodes={self.node_list} MaxTime=7-0 Topology={self.name}", self.keys)]

    def gres_conf(self) -> str:
        start, half = f"NodeName={self.node_list} Name=gpu Type=a100 File=/dev/gpu", self.cores // 2
        if self.is_bound:
            return f"{start}[0-1] Cores=0-{half - 1}\n{start}[2-3] Cores={half}-{self.cores - 1}\n"
        return f"{start}[0-3]\n" * bool(self.gpus)

    def topology_yaml(self) -> str:
        name, half = self.name, self.nodes // 2
        one, other = f'nodes: "{name}[1-{half}]"', f'nodes: "{name}[{half + 1}-{self.nodes}]"'
        body = {
            "flat": "flat: true",
            "tree": f'tree: {{switches: [{{switch: {name}root, children: "{name}s[1-2]"}}, '
                    f"{{switch: {name}s1, {one}}}, {{switch: {name}s2, {other}}}]}}",
            "block": f"block: {{block_sizes: [{half}, {self.nodes}], "
                     f"blocks: [{{block: {name}b1, {one}}}, {{block: {name}b2, {other}}}]}}",
        }
        return f"- topology: {name}\n  cluster_default: false\n  {body[self.topology]}\n"


class Island:
    """Two partitions, a licence, an account and a QOS that may preempt `low` and `middle`, all named after it."""

    def __init__(self, name: str, rng: Random) -> None:
        self.name = name
        sharing = sometimes(rng, 0.35, "OverSubscribe=YES")
        threads = rng.choice([1, 1, 2])
        self.cpu = Partition(f"{name}c", 2, 8, threads, 0, False, rng.choice(["flat", "tree"]), sharing)
        self.gpu = Partition(f"{name}g", rng.choice([4, 4, 6]), rng.choice([8, 16]), threads, GPUS, rng.random() < 0.6,
                             rng.choice(["flat", "tree", "block"]),
                             words(sharing, sometimes(rng, 0.15, "DefCpuPerGPU=2", "DefMemPerGPU=8000")))
        self.partitions = (self.cpu, self.gpu)
        generous = "GrpTRESMins=cpu=100000000,gres/gpu=10000000"
        self.qos_limit = sometimes(rng, 0.3, "MaxTRESPerUser=gres/gpu=12", "GrpTRES=cpu=96", "MaxWall=600", generous)
        self.account_limit = sometimes(rng, 0.4, "GrpTRES=gres/gpu=16", "GrpJobs=8", "MaxTRESMins=cpu=100000", generous,
                                       "GrpTRESRunMins=cpu=100000")

    def accounting(self) -> str:
        name = self.name
        return (f"sacctmgr -i add qos {name}high Priority=100 {self.qos_limit}\n"
                f"sacctmgr -i modify qos {name}high set Preempt=low,middle\n"
                f"sacctmgr -i add account {name}team {self.account_limit}\n"
                f"sacctmgr -i add user slurm Account={name}team QOS=low,middle,urgent,{name}high DefaultQOS=low\n")

    def summary(self) -> str:
        return f"{self.cpu}\n  {self.gpu}\n  QOS: {self.qos_limit or '-'}; account: {self.account_limit or '-'}"

    def filling(self, rng: Random) -> list[str]:
        """sbatch options of jobs that take most of each node. A few of them do not fit."""
        jobs = []
        for partition in self.partitions:
            node = 1
            while node <= partition.nodes:
                width = 2 if node < partition.nodes and rng.random() < 0.2 else 1
                place = f"-p {partition.name} -w {partition.name}[{node}-{node + width - 1}] -N{width}"
                shares = rng.choice([[4], [4], [2, 2], [2, 2], [2, 1, 1], [3, 1], [2, 1], [3], [1]])
                jobs += [f"{place} {self.filler(partition, share, rng)}" for share in shares]
                node += width
        return jobs

    def filler(self, partition: Partition, quarters: int, rng: Random) -> str:
        gpus = rng.choice([quarters, quarters, quarters - 1, 0]) * bool(partition.gpus)
        return words(
            f"--ntasks-per-node=1 -c{partition.cpus * quarters // 4} --mem={MEMORY * quarters // rng.choice([4, 8])}",
            f"-q {rng.choices(['low', 'middle', 'urgent'], [7, 2, 1])[0]} -t {rng.choice([120, 600, 2000])}",
            f"-A {self.name}team" if rng.random() < 0.15 else "-A lab",
            f"--gres=gpu:{gpus}" * bool(gpus), sometimes(rng, 0.4, "-m block:block"), sometimes(rng, 0.1, "--no-requeue"),
            sometimes(rng, 0.3 * (quarters == 4), "--exclusive"), sometimes(rng, 0.08, f"-L {self.name}lic"))

    def hetjob(self, rng: Random) -> str:
        cpu, gpu = self.partitions
        shapes: Sequence[Sequence[Partition]] = [[cpu, gpu], [cpu, gpu], [gpu, cpu], [gpu, gpu], [cpu, gpu, gpu]]
        shape, common = rng.choice(shapes), f"-A {self.name}team -q {self.name}high -t {rng.choice([30, 60, 240])}"
        # sbatch hands some options on to later components, and refuses mixed ways to ask for memory or GPUs.
        memory, gpu_style = rng.choice(MEMORY_STYLES), rng.randrange(GPU_STYLES)
        components = [f"-p {it.name} {common} {request(it, shape.count(it), memory, gpu_style, rng)}" for it in shape]
        components[0] = words(components[0], sometimes(rng, 0.15, f"-L {self.name}lic:{rng.randint(1, 3)}"))
        exclusive = ["--exclusive", "--exclusive", "--exclusive=user"] + ["--exclusive=topo"] * (shape[-1].topology == "block")
        return words(" : ".join(components), sometimes(rng, 0.2, *exclusive))


def request(partition: Partition, components: int, memory_style: Sequence[str], gpu_style: int, rng: Random) -> str:
    nodes = rng.randint(1, max(1, partition.nodes * 2 // 3 // components))
    tasks, cpus, gpus = rng.choice([1, 2, 4]), rng.choice([1, 2]), rng.choice([1, 2, 4, 4])
    layouts = [
        f"-N{nodes} --ntasks-per-node={tasks} -c{cpus}",
        f"-N{nodes} -n{nodes * tasks} -c{cpus}",
        f"-n{nodes * tasks} -c{cpus}",
        f"-N{nodes} -n{nodes * tasks} --ntasks-per-core=1",
        f"-N{nodes} -n{nodes * 4} --ntasks-per-socket=2",
        f"-n{nodes * 2} -N1-{nodes} --spread-job",
    ]
    memory = rng.choice(memory_style)
    if not partition.gpus:
        return words(rng.choice(layouts), memory * ("gpu" not in memory))
    asked = [
        f"{rng.choice(layouts)} --gres=gpu:{gpus}",
        f"{rng.choice(layouts)} --gres=gpu:a100:{gpus}",
        f"-N{nodes} --ntasks-per-node={tasks} -c{cpus} --gpus-per-node={gpus}",
        f"-N{nodes} --ntasks-per-node={gpus} -c{cpus} --gpus-per-task=1",
        f"-n{nodes * gpus} -c{cpus} --gpus-per-task=1",
        f"-N{nodes} --gpus={nodes * gpus} --cpus-per-gpu={cpus}",
        f"-N{nodes} --gres=gpu:{gpus} --ntasks-per-gpu={cpus}",
        f"--gpus={nodes * gpus} --ntasks-per-gpu={cpus}",
        f"-N{nodes} -n{nodes * 2} --sockets-per-node=2 --gpus-per-socket={cpus}",
    ][gpu_style]
    segments = [f"--segment={size}" for size in (1, 2) if nodes % size == 0]
    takes_segments = partition.topology == "block" and asked.startswith("-N")
    return words(asked, memory, sometimes(rng, 0.3 * partition.is_bound, "--gres-flags=enforce-binding"),
                 sometimes(rng, 0.5 * takes_segments, *segments))
