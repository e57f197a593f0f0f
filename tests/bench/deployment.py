#!/usr/bin/env python3
"""Runs a hetjob's race while `hetplan run` fails over, meets a second instance, or is upgraded.

    tests/bench/deployment.py HETPLAN TRIAL... [--old PROGRAM] [--packages OLD.deb NEW.deb] [--tries 20]

    killed        the active instance gets SIGKILL in mid-grace, and a standby finishes the race
    killed-setup  the same after `hetplan setup --apply`
    hung          it gets SIGSTOP instead, and SIGCONT once the standby has taken over
    newcomer      an instance with a state directory of its own starts in mid-grace, beside --old if that is given
    lost          the instance is killed in mid-grace, and its successor has an empty state directory
    ties          two instances with state directories of their own start in the same second, --tries times
    configless    no slurm.conf is within reach of `setup` and `run`, which logs JSON
    upgrade       the first of --packages is upgraded to the second in mid-grace, in a private root

Each prints one line of JSON. The exit status is 1 if one has a fault; seconds are not judged.
"""
import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
from lab import LUA, PROJECT, RELEASE, Lab, holds_within, lab_up, wait_until  # noqa: E402

# Figures, and under "faults" whether each fault was found.
Result = dict[str, Any]
# Long enough for a takeover from a hung instance to fall within it.
LONG_GRACE = {**LUA, "GRACE": "25"}
VICTIMS = 8


class Instance:
    """A `hetplan run` inside the lab, which ends with the lab."""

    def __init__(self, lab: Lab, name: str, command: Sequence[str]) -> None:
        self.path = lab.home / f"{name}.log"
        with self.path.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=lab.environment)

    def has_said(self, words: str) -> bool:
        return words in self.path.read_text()

    def awaits(self, words: str) -> "Instance":
        wait_until(f"{self.path} has {words!r}", lambda: self.has_said(words), 0.05)
        return self

    def signal(self, number: int) -> None:
        """hetplan is the child of the command that entered the lab, which stops when its child does."""
        os.kill(int(subprocess.check_output(["pgrep", "-P", str(self.process.pid)])), number)
        if number == signal.SIGCONT:
            self.process.send_signal(number)


def start(lab: Lab, name: str, *options: str, state: Path | None = None, program: Path | None = None) -> Instance:
    command = [lab.dir / "enter", program or lab.program, "run", "--partitions", "ALL", "--state", state or lab.state]
    return Instance(lab, name, [*map(str, command), *options])


def events_in(state: Path) -> Counter[str]:
    path = state / "events.jsonl"
    return Counter(json.loads(line)["event"] for line in path.read_text().split("\n")[:-1]) if path.exists() else Counter()


def signals(lab: Lab) -> Counter[str]:
    """How often each job has had SIGTERM, from hetplan or from Slurm, by the controller's verbose log."""
    return Counter(re.findall(r"job_signal\S*: 15 of running JobId=(\d+)", lab.controller_log()))


@contextmanager
def race(lab: Lab, by_slurm: bool = False, most_signals: int = 1) -> Iterator[Result]:
    """The body runs two seconds into the victims' grace. Afterwards the result has the race's outcome."""
    command: list[str | Path] = [PROJECT / "tests/lab/hetjob-race", lab.dir, "backlog", "--limit", "240"]
    result: Result = {"faults": {}}
    with subprocess.Popen(command, stdout=subprocess.PIPE) as racing:
        wait_until("the victims are signalled", lambda: events_in(lab.state)["signalled"] == VICTIMS)
        time.sleep(2)
        yield result
        outcome = json.loads(racing.communicate()[0])
    sent, events = signals(lab), events_in(lab.state)
    result |= {key: outcome[key] for key in ("wait_s", "needed", "evicted", "preempted")} | {"signals": sent.total()}
    result["faults"] |= {
        "no start": outcome["wait_s"] is None,
        "evictions": outcome["evicted"] != VICTIMS or (by_slurm and outcome["preempted"] != VICTIMS),
        "rollback": outcome["rollbacks"] > 0,
        "signals": len(sent) != VICTIMS or any(count > most_signals for count in sent.values()),
        "reservation left": not holds_within(60, lambda: not lab.show("reservation")),
        "events": [events[it] for it in ("committed", "signalled", "evicted", "started", "released")] != [1, VICTIMS, VICTIMS, 1, 0],
    }


def take_over(lab: Lab, number: int, by_slurm: bool = False) -> Result:
    if by_slurm:
        lab.set_up()
    first = start(lab, "first").awaits("enforcing")
    standby = start(lab, "standby", "--standby").awaits("standing by")
    with race(lab, by_slurm) as result:
        result["faults"]["early takeover"] = standby.has_said("taking over")
        began = time.monotonic()
        first.signal(number)
        standby.awaits("enforcing")
        result["takeover_s"] = round(time.monotonic() - began, 1)
        if number == signal.SIGSTOP:
            first.signal(signal.SIGCONT)
            first.awaits("standing by")
    result["faults"] |= {"not finished by the standby": not standby.has_said("started"), "both acted": first.has_said("started")}
    return result


def newcomer(lab: Lab, args: argparse.Namespace) -> Result:
    old = Path(shutil.copy(args.old, lab.home / "old")) if args.old else None
    first = start(lab, "first", program=old).awaits("enforcing")
    with race(lab) as result:
        began, second = time.monotonic(), start(lab, "newcomer", state=lab.dir / "work/other")
        status = second.process.wait(120)
        result["yielded_s"] = round(time.monotonic() - began, 1)
    result["faults"] |= {"did not yield": status != 1 or not second.has_said("serves this cluster"),
                         "the first ended": first.process.poll() is not None}
    return result


def lost(lab: Lab, _: argparse.Namespace) -> Result:
    first = start(lab, "first").awaits("enforcing")
    with race(lab, most_signals=2) as result:
        first.signal(signal.SIGKILL)
        first.process.wait()
        shutil.rmtree(lab.state)
        began = time.monotonic()
        start(lab, "successor").awaits("committed")
        result["committed_s"] = round(time.monotonic() - began, 1)
    return result


def tie(lab: Lab, number: int) -> Counter[str]:
    """Both find the hetjob waiting, within its head start. In odd tries the second starts a little later."""
    states = [lab.dir / f"work/{number}{side}" for side in "ab"]
    forever = "trap '' TERM; while :; do sleep 5; done"
    jobs = lab.submit([f"-q low -t 600 -n8 -p {partition}" for partition in ("cpu", "gpu") * 2], forever)
    wait_until("the lab is full", lambda: lab.shell("squeue -h -t R").count("\n") == len(jobs))
    [hetjob] = lab.submit(["-p cpu -q high -n8 -t 30 : -p gpu -q high -n8 -t 30"], "sleep 600")
    both = []
    for state in states:
        both.append(start(lab, state.name, "--interval", "1", state=state))
        time.sleep(number % 2 * number / 100)
    has_started = holds_within(120, lambda: lab.shell(f"squeue -h -t R -j {hetjob}").count("\n") == 2)
    is_clean = holds_within(60, lambda: not lab.show("reservation"))
    sent, events = signals(lab), [events_in(state) for state in states]
    evicted = sum(int(job["Restarts"]) for job in lab.show("job") if job["JobId"] in jobs)
    ended = [it.process.poll() is not None for it in both]
    for it in both:
        if it.process.poll() is None:
            it.signal(signal.SIGTERM)
        it.process.wait()
    lab.shell(f"scancel {hetjob} {' '.join(jobs)}")
    wait_until("the lab is empty", lambda: not lab.shell("squeue -h"))
    return Counter({
        "both_committed": all(it["committed"] for it in events),
        "one_exited": sum(ended) == 1,
        "signalled twice": any(sent[job] > 1 for job in jobs),
        "both signalled": all(it["signalled"] for it in events),
        "the one that signalled exited": any(has_ended and it["signalled"] for has_ended, it in zip(ended, events)),
        "evictions": evicted != 2 or sum(sent[job] for job in jobs) != 2,
        "no start": not has_started,
        "reservation left": not is_clean,
    })


def ties(lab: Lab, args: argparse.Namespace) -> Result:
    total = sum((tie(lab, number) for number in range(args.tries)), Counter[str]())
    return {"tries": args.tries, **{key: total.pop(key, 0) for key in ("both_committed", "one_exited")}, "faults": total}


def configless(lab: Lab, _: argparse.Namespace) -> Result:
    """Slurm's commands fetch their configuration from the controller. Of the lab's files, hetplan sees only
    munge's socket, which must be in its usual place until they have."""
    own = lab.home / "own.conf"
    own.write_text(f"Partitions=cpu,gpu\nStateDir={lab.state}\n")
    # The lab's own /usr may have no such program.
    mount = shutil.copy("/usr/bin/mount", lab.home)
    script = f"""mount() {{ {mount} -n "$@"; }}
        mount -t tmpfs none /run; mkdir /run/munge /run/own /run/work
        mount --bind {lab.dir}/munge /run/own; mount --bind {lab.dir}/work /run/work
        mount -t tmpfs -o mode=755 none {lab.dir}; mkdir {lab.dir}/munge {lab.dir}/work
        mount --bind /run/own {lab.dir}/munge; mount --bind /run/work {lab.dir}/work
        ln -s /run/own/socket /run/munge/munge.socket.2
        test -z "$(find /etc/slurm /run {lab.dir} -name slurm.conf)"
        exec setpriv --reuid slurm --regid slurm --clear-groups env -i PATH="$PATH" SLURM_CONF_SERVER=localhost "$@" """
    contained = ["env", "LAB_USER=root", str(lab.dir / "enter"), "unshare", "--mount", "sh", "-ec", script, "-"]
    setup = [*contained, str(lab.program), "setup", "--hetplan-conf", str(own), "--apply", "--json"]
    readiness = json.loads(subprocess.run(setup, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=lab.environment).stdout)
    instance = Instance(lab, "run", [*contained, f"HETPLAN_CONF={own}", str(lab.program), "run", "--json"]).awaits("enforcing")
    with race(lab, by_slurm=True) as result:
        pass
    log = [json.loads(line) for line in instance.path.read_text().splitlines()]
    result["faults"] |= {"not ready": not readiness["ready"], "log": not any("started" in it["message"] for it in log)}
    return result


def upgrade(lab: Lab, args: argparse.Namespace) -> Result:
    root = lab.home / "root"
    program = root / "usr/bin/hetplan"
    (root / "var/lib/dpkg").mkdir(parents=True)

    def install(package: Path) -> bytes:
        options = ["--log", "/dev/null", "--force-script-chrootless", "--path-include", "*"]
        subprocess.run(["dpkg", "--root", root, *options, "--install", package], check=True, stdout=subprocess.DEVNULL)
        return program.read_bytes()

    def operate(*words: str) -> str:
        return lab.shell(f"{program} {' '.join(words)} --state {lab.state}")

    def names() -> set[str]:
        return {reservation["ReservationName"] for reservation in lab.show("reservation")}

    old_program = install(args.packages[0])
    # The site keeps the job_submit.lua of the old version.
    shutil.copy(root / "usr/share/doc/hetplan/conf/job_submit.lua", lab.dir)
    lab.shell("scontrol reconfigure")
    old = start(lab, "old", program=program).awaits("enforcing")
    with race(lab) as result:
        operate("pause")
        before, log = names(), (lab.state / "events.jsonl").read_text()
        result["faults"]["the same program"] = install(args.packages[1]) == old_program
        old.signal(signal.SIGTERM)
        old.process.wait()
        new = start(lab, "new", program=program).awaits("enforcing")
        time.sleep(3)
        result["faults"]["other reservations"] = names() != before
    result["faults"] |= {
        "not finished by the new version": not new.has_said("started"),
        "log lost": not (lab.state / "events.jsonl").read_text().startswith(log),
        "pause lost": not json.loads(operate("status", "--json"))["paused"],
        "unhealthy": operate("status", "--check") != "OK\n",
    }
    return result


# Each trial, with the variables of its lab and its lines of slurm.conf.
TRIALS: dict[str, tuple[Callable[[Lab, argparse.Namespace], Result], dict[str, str], list[str]]] = {
    "killed": (lambda lab, _: take_over(lab, signal.SIGKILL), LUA, []),
    "killed-setup": (lambda lab, _: take_over(lab, signal.SIGKILL, by_slurm=True), LUA, []),
    "hung": (lambda lab, _: take_over(lab, signal.SIGSTOP), LONG_GRACE, []),
    "newcomer": (newcomer, LONG_GRACE, []),
    "lost": (lost, {**LUA, "GRACE": "60"}, []),
    "ties": (ties, {**LUA, "CPU_NODES": "2", "GPU_NODES": "2", "GRACE": "5", "CLEANUP": "1"}, []),
    "configless": (configless, LUA, ["SlurmctldParameters=enable_configless"]),
    "upgrade": (upgrade, LONG_GRACE, []),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hetplan", type=Path)
    parser.add_argument("trials", choices=TRIALS, nargs="+", metavar="TRIAL")
    parser.add_argument("--old", type=Path, help="the program of an earlier version")
    parser.add_argument("--packages", type=Path, nargs=2, metavar="DEB")
    parser.add_argument("--tries", type=int, default=20)
    args = parser.parse_args()
    if "upgrade" in args.trials and not args.packages:
        parser.error("upgrade needs --packages")
    all_pass = True
    for name in args.trials:
        trial, variables, conf = TRIALS[name]
        with lab_up(args.hetplan, RELEASE, variables, [*conf, "SlurmctldDebug=verbose"]) as lab:
            result = trial(lab, args)
            faults = [fault for fault, is_found in result.pop("faults").items() if is_found]
            lab.keep = bool(faults)
        print(json.dumps({"trial": name, **result, "faults": faults}), flush=True)
        all_pass &= not faults
    sys.exit(not all_pass)


if __name__ == "__main__":
    main()
