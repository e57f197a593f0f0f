"""A small cluster that prints itself as scontrol and sacctmgr would, and asks a planner for a plan."""
import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

EPOCH = 1767225600
GRACE = 60
QOS_PRIORITY = {"scavenger": 1, "low": 5, "normal": 10, "high": 100}
PREEMPTIBLE = ("scavenger", "low")  # by "high" alone
Entry = dict[str, Any]


class Size(NamedTuple):
    """What one node has, or what a job takes on each of its nodes."""
    cpus: int = 8
    memory_mb: int = 32000
    gpus: int = 0


@dataclass
class Job:
    """One job record: an ordinary job or one component of a hetjob."""
    id: int
    partition: str
    qos: str
    size: Size
    count: int
    minutes: int
    state: str
    nodes: list[str]
    start: int
    priority: int
    user: str
    features: str = "(null)"
    gres: str = "gpu"
    restarts: int = 0
    preempt_time: int | None = None
    components: list["Job"] = field(default_factory=list, repr=False, compare=False)

    @property
    def end(self) -> int:
        return self.start + self.minutes * 60


def expand(hostlist: str) -> list[str]:
    names = []
    for prefix, ranges in re.findall(r"([^,\[]+)(?:\[([^\]]*)\])?", hostlist):
        for low, _, high in (component.partition("-") for component in ranges.split(",")):
            names += [f"{prefix}{i:0{len(low)}}" for i in range(int(low), int(high or low) + 1)] if low else [prefix]
    return names


def stamp(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S")


def span(seconds: int) -> str:
    days, rest = divmod(seconds, 86400)
    return f"{days}-" * bool(days) + f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def hetjob(*components: Job) -> Job:
    for component in components:
        component.components = list(components)
    return components[0]


@dataclass
class Cluster:
    program: str
    directory: Path
    nodes: dict[str, Size]
    partitions: dict[str, list[str]]
    parameters: str = "bf_window=10080"
    now: int = EPOCH
    jobs: list[Job] = field(default_factory=list)
    drained: set[str] = field(default_factory=set)
    features: dict[str, str] = field(default_factory=dict)
    last_id: int = 100
    stderr: str = ""

    def add(self, **fields: Any) -> Job:
        self.last_id += 1
        job = Job(id=self.last_id, **fields)
        job.components = [job]
        self.jobs.append(job)
        return job

    def running(self, nodes: str, qos: str = "low", size: Size = Size(), left: int = 600, ran: int = 60) -> Job:
        names = nodes.split(",")
        partition = next(name for name, members in self.partitions.items() if set(names) <= set(members))
        return self.add(partition=partition, qos=qos, size=size, count=len(names), minutes=ran + left, state="RUNNING",
                        nodes=names, start=self.now - ran * 60, priority=QOS_PRIORITY[qos] * 1000, user="user0")

    def pending(self, partition: str, count: int = 1, qos: str = "high", size: Size = Size(), minutes: int = 60,
                priority: int = 50000, user: str = "user1") -> Job:
        return self.add(partition=partition, qos=qos, size=size, count=count, minutes=minutes, state="PENDING",
                        nodes=[], start=0, priority=priority, user=user)

    def job_text(self, job: Job) -> str:
        size, waiting, leader = job.size, job.state == "PENDING", job.components[0]
        cpus, submitted = size.cpus * job.count, stamp(EPOCH - 86400)
        gres = f"{job.gres}:{size.gpus}"
        end = min(job.end, job.preempt_time + GRACE) if job.preempt_time else job.end
        het = len(job.components) > 1
        lines = [
            f"JobId={job.id} " + f"HetJobId={leader.id} HetJobOffset={job.id - leader.id} " * het + "JobName=wrap",
            het and f"HetJobIdSet={leader.id}-{job.components[-1].id}",
            f"UserId={job.user}(100{job.user[-1]}) GroupId=lab(1000) MCS_label=N/A",
            f"Priority={job.priority} Nice=0 Account=lab QOS={job.qos}",
            f"JobState={job.state} Reason={'Resources' if waiting else 'None'} Dependency=(null)",
            f"Requeue=1 Restarts={job.restarts} BatchFlag=1 Reboot=0 ExitCode=0:0",
            f"RunTime={span(0 if waiting else self.now - job.start)} TimeLimit={span(job.minutes * 60)} TimeMin=N/A",
            f"SubmitTime={submitted} EligibleTime={submitted}",
            f"AccrueTime={submitted}",
            f"StartTime={'Unknown' if waiting else stamp(job.start)} EndTime={'Unknown' if waiting else stamp(end)} Deadline=N/A",
            not waiting and f"PreemptEligibleTime={stamp(job.start)} PreemptTime={stamp(job.preempt_time) if job.preempt_time else None}",
            f"SuspendTime=None SecsPreSuspend=0 LastSchedEval={submitted} Scheduler=Main",
            f"Partition={job.partition} AllocNode:Sid=localhost:0",
            "ReqNodeList=(null) ExcNodeList=(null)",
            f"NodeList={','.join(job.nodes)}",
            f"NumNodes={job.count}{f'-{job.count}' * waiting} NumCPUs={cpus} NumTasks={cpus} CPUs/Task=1 ReqB:S:C:T=0:0:*:*",
            f"TRES=cpu={cpus},mem={size.memory_mb * job.count}M,node={job.count},billing={cpus}"
            + f",gres/gpu={size.gpus * job.count}" * bool(size.gpus),
            f"Socks/Node=* NtasksPerN:B:S:C={size.cpus}:0:*:* CoreSpec=*",
            *self.detail_lines(job),
            f"MinCPUsNode={size.cpus} MinMemoryNode={size.memory_mb}M MinTmpDiskNode=0",
            f"Features={job.features} DelayBoot=00:00:00",
            "OverSubscribe=OK Contiguous=0 Licenses=(null) Network=(null)",
            "Command=(null)",
            "WorkDir=/lab/work",
            size.gpus and f"TresPerNode=gres:{gres}",
        ]
        return "\n   ".join(line for line in lines if isinstance(line, str)) + "\n\n"

    def jobs_on(self, node: str) -> list[Job]:
        return [job for job in self.jobs if node in job.nodes]

    def detail_lines(self, job: Job) -> list[str]:
        size = job.size
        lines = [f"JOB_GRES={f'gpu:a100:{size.gpus * job.count}' if size.gpus else '(null)'}"] if job.nodes else []
        for node in job.nodes:
            before = [other.size for other in self.jobs_on(node) if other.id < job.id]
            cpu, gpu = sum(s.cpus for s in before), sum(s.gpus for s in before)
            gres = f"gpu:a100:{size.gpus}(IDX:{indices(gpu, size.gpus)})" if size.gpus else ""
            lines.append(f"  Nodes={node} CPU_IDs={indices(cpu, size.cpus)} Mem={size.memory_mb} GRES={gres}")
        return lines

    def node_text(self, name: str) -> str:
        has, jobs_on = self.nodes[name], self.jobs_on(name)
        used = Size(*(sum(job.size[i] for job in jobs_on) for i in range(3)))
        state = "IDLE" if not used.cpus else "ALLOCATED" if used.cpus == has.cpus else "MIXED"
        state += "+COMPLETING" * any(job.state == "COMPLETING" for job in jobs_on) + "+DRAIN" * (name in self.drained)
        features = self.features.get(name, "(null)")
        return "\n   ".join([
            f"NodeName={name} Arch=x86_64 CoresPerSocket=1 ",
            f"CPUAlloc={used.cpus} CPUEfctv={has.cpus} CPUTot={has.cpus} CPULoad=0.00",
            f"AvailableFeatures={features}", f"ActiveFeatures={features}",
            f"Gres={f'gpu:a100:{has.gpus}' if has.gpus else '(null)'}",
            f"RealMemory={has.memory_mb} AllocMem={used.memory_mb} FreeMem=1000 Sockets={has.cpus} Boards=1",
            f"State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A",
            f"Partitions={','.join(p for p, members in self.partitions.items() if name in members)} ",
            f"CfgTRES={tres(has)},billing={has.cpus}",
            f"AllocTRES={tres(used) if used.cpus else ''}",
        ]) + "\n\n"

    def conf_text(self) -> str:
        lines = ["ClusterName=judge", "SchedulerType=sched/backfill", f"SchedulerParameters={self.parameters}",
                 "SelectType=select/cons_tres", "SelectTypeParameters=CR_Core_Memory", "GresTypes=gpu",
                 "PreemptType=preempt/qos", "PreemptMode=REQUEUE"]
        lines += [f"NodeName={name} CPUs={has.cpus} RealMemory={has.memory_mb}" + f" Gres=gpu:a100:{has.gpus}" * bool(has.gpus)
                  + f" Features={self.features.get(name)}" * (name in self.features) for name, has in self.nodes.items()]
        lines += [f"PartitionName={name} Nodes={','.join(members)}" for name, members in self.partitions.items()]
        return "\n".join(lines) + "\n"

    def plan(self, remember: bool = True) -> dict[int, Entry]:
        """Runs one cycle; returns each pending job's entry by its id, in the planner's order."""
        snapshot = self.directory / "snapshot"
        snapshot.mkdir(parents=True, exist_ok=True)
        (self.directory / "slurm.conf").write_text(self.conf_text())
        (snapshot / "jobs.txt").write_text("".join(map(self.job_text, self.jobs)))
        (snapshot / "nodes.txt").write_text("".join(map(self.node_text, self.nodes)))
        (snapshot / "qos.txt").write_text("Name|Priority|GraceTime|Preempt|PreemptExemptTime|PreemptMode|Flags\n" + "".join(
            f"{name}|{priority}|{span(GRACE)}|{','.join(PREEMPTIBLE) * (name == 'high')}||cluster|\n"
            for name, priority in QOS_PRIORITY.items()))
        command = [self.program, "plan", "-f", f"{self.directory}/slurm.conf", "--snapshot", str(snapshot),
                   "--now", str(self.now), "--json", *["--state", f"{self.directory}/state"] * remember]
        done = subprocess.run(command, capture_output=True, text=True, timeout=30, env=os.environ | {"TZ": "UTC"})
        self.stderr = done.stderr
        assert done.returncode == 0, f"exit status {done.returncode}: {done.stderr.strip()[-300:]}"
        (self.directory / "plan.json").write_text(done.stdout)
        return {int(entry["id"]): entry for entry in json.loads(done.stdout)["jobs"]}


def indices(first: int, count: int) -> str:
    return str(first) if count == 1 else f"{first}-{first + count - 1}"


def tres(size: Size) -> str:
    return f"cpu={size.cpus},mem={size.memory_mb}M" + f",gres/gpu={size.gpus}" * bool(size.gpus)


def nodes_of(entry: Entry) -> list[list[str]]:
    return [sorted(expand(component["nodes"])) for component in entry["components"]]


def victims_of(entry: Entry) -> set[int]:
    return {int(victim["id"]) for victim in entry.get("victims") or []}
