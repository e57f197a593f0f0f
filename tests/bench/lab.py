"""A private Slurm cluster for a benchmark (see tests/lab/slurm-lab), and `hetplan run` beside it."""
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parents[2]
LUA = {"JOB_SUBMIT": str(PROJECT / "conf/job_submit.lua")}
NEWEST = "26.05"
RELEASE = os.environ.get("SLURM_RELEASE", NEWEST)
# Lets hetplan shield the bystanders, which real preemption needs before 25.05.
EXEMPT_PRIORITY = "min_exempt_priority=4000000000"
NO_CAPS = "".join(f"Max{what}Per{scope}=UNLIMITED\n" for what in ("EvictedJobs", "EvictedGPUs", "FencedNodes")
                  for scope in ("Plan", "Owner", "Hour"))

Record = dict[str, str]


class Lab:
    def __init__(self, home: Path, hetplan: Path, release: str) -> None:
        self.home, self.dir, self.release = home, home / "lab", release
        # Whether its files stay when it goes down.
        self.keep = False
        self.log = home / "run.log"
        self.state = self.dir / "work/state"
        # A copy that the lab's users can reach, and that no build replaces.
        self.program = Path(shutil.copy(hetplan, home / "hetplan"))
        self.environment = dict(PATH=f"{self.dir}/bin:/usr/bin:/usr/sbin", TZ="UTC0", SLURM_CONF=str(self.dir / "slurm.conf"))
        self.enforcer: subprocess.Popen[bytes] | None = None

    def script(self, verb: str, *words: str, **variables: str) -> None:
        command: list[str | Path] = [PROJECT / "tests/lab/slurm-lab", verb, self.dir, *words]
        subprocess.run(command, env=os.environ | variables | {"TZ": "UTC0"}, check=True)

    def shell(self, script: str) -> str:
        """Runs commands inside as SlurmUser, with times in Unix seconds. Each must succeed."""
        return subprocess.run([self.dir / "enter", "sh", "-e"], input=script, stdout=subprocess.PIPE, text=True,
                              env=self.environment | {"SLURM_TIME_FORMAT": "%s"}, check=True).stdout

    def submit(self, jobs: Iterable[str], script: str = "true") -> list[str]:
        """The id of each job, or Slurm's words for one that it refuses."""
        lines = (f'echo $(sbatch --parsable -o /dev/null {job} --wrap "{script}" 2>&1)\n' for job in jobs)
        return [line.split()[-1] if re.search(r"(^| )\d+$", line) else line
                for line in self.shell("".join(lines)).splitlines()]

    def show(self, what: str) -> list[Record]:
        """The records of `scontrol show`. Of a value with spaces, the first word is kept."""
        lines = self.shell(f"scontrol -a -o show {what}").splitlines()
        return [dict(reversed(re.findall(r"(\S+?)=(\S*)", line))) for line in lines if "=" in line]

    def hetplan(self, *words: str) -> list[str]:
        """The command line of hetplan inside the lab, as SlurmUser."""
        return [str(self.dir / "enter"), str(self.program), *words]

    def set_up(self) -> None:
        """Prepares real preemption. Advice that is left over makes it exit with 1."""
        command = self.hetplan("setup", "--partitions", "ALL", "--apply")
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=self.environment)
        (self.home / "setup.log").write_text(done.stdout + done.stderr)
        if done.returncode not in (0, 1):
            raise RuntimeError(f"hetplan setup: {done.stderr}")

    def start_run(self, *options: str) -> None:
        command = self.hetplan("run", "--state", str(self.state), "--partitions", "ALL", *options)
        with self.log.open("ab") as log:
            self.enforcer = subprocess.Popen(command, stdout=log, stderr=log, env=self.environment)
        sign = self.state / ("dry-run.lock" if "--dry-run" in options else "pulse.json")
        wait_until("hetplan run has polled", lambda: self.run_pid() is not None and sign.exists())

    def run_pid(self) -> int | None:
        """The process of `hetplan run`, which is a child of the command that entered the lab."""
        if not self.enforcer or self.enforcer.poll() is not None:
            raise RuntimeError(f"hetplan run has ended; see {self.log}")
        child = subprocess.run(["pgrep", "-P", str(self.enforcer.pid)], stdout=subprocess.PIPE).stdout
        return int(child) if child else None

    def kill_run(self) -> None:
        pid = self.run_pid()
        assert pid and self.enforcer
        os.kill(pid, 9)
        self.enforcer.wait()

    def events(self) -> list[dict[str, Any]]:
        path = self.state / "events.jsonl"
        # The last line may be half written.
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def controller_log(self) -> str:
        return (self.dir / "log/slurmctld.log").read_text(errors="replace")


@contextmanager
def lab_up(hetplan: Path, release: str, variables: Mapping[str, str], conf: Sequence[str] = (),
           files: Mapping[str, str] | None = None) -> Iterator[Lab]:
    """`variables` are those of slurm-lab, `conf` goes into slurm.conf, and `files` go beside it."""
    home = Path(tempfile.mkdtemp(prefix="hetplan-lab-"))
    home.chmod(0o755)
    (home / "beside").mkdir()
    for name, text in (files or {}).items():
        (home / "beside" / name).write_text(text)
    lab = Lab(home, hetplan, release)
    try:
        lab.script("up", *conf, **variables, SLURM_RELEASE=release, BESIDE=str(home / "beside"), LAB_OWNER=str(os.getpid()))
        yield lab
    except BaseException:
        lab.keep = True
        raise
    finally:
        lab.script("down")
        if lab.enforcer:
            lab.enforcer.wait()
        lab.program.unlink()
        if lab.keep:
            print(f"the lab's logs are kept in {home}", file=sys.stderr)
        else:
            shutil.rmtree(home, ignore_errors=True)


def holds_within(seconds: float, holds: Callable[[], object], pause: float = 0.5) -> bool:
    limit = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > limit:
            return False
        time.sleep(pause)
    return True


def wait_until(what: str, holds: Callable[[], object], pause: float = 0.5) -> None:
    if not holds_within(300, holds, pause):
        raise TimeoutError(f"gave up waiting until {what}")


def expand(nodes: str) -> set[str]:
    """The names in a host list with one pair of brackets for each prefix, and no leading zeros."""
    names = set()
    for prefix, ranges in re.findall(r"([a-z][a-z0-9]*)(?:\[(.*?)\])?", nodes.replace("(null)", "")):
        spans = [[int(end) for end in span.split("-")] for span in ranges.split(",") if span]
        names |= {f"{prefix}{number}" for span in spans for number in range(span[0], span[-1] + 1)} or {prefix}
    return names
