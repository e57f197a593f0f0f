"""Replays an SWF file with AccaSim's EASY backfilling, for replay.py.

    replay_accasim.py TRACE PROCESSORS SCRATCH_FOLDER
"""
import collections
import collections.abc
import json
import sys
from pathlib import Path

# AccaSim 1.1.3 imports this name from where Python kept it until 3.9.
setattr(collections, "Mapping", collections.abc.Mapping)

from accasim.base.allocator_class import FirstFit
from accasim.base.scheduler_class import EASYBackfilling
from accasim.base.simulator_class import Simulator


def main(trace: str, processors: str, scratch: str) -> None:
    # AccaSim reads each processor of an SWF job as a node of its own.
    system = Path(scratch, "system.json")
    system.write_text(json.dumps({
        "groups": {"pool": {"core": 1, "mem": 1}},
        "resources": {"pool": int(processors)},
        "equivalence": {"processor": {"core": 1}},
    }))
    simulator = Simulator(trace, str(system), EASYBackfilling(FirstFit()), scheduling_output=False,
                          RESULTS_FOLDER_PATH=scratch, LOG_LEVEL="ERROR")
    simulator.start_simulation()
    print(simulator.dispatched_jobs)


if __name__ == "__main__":
    main(*sys.argv[1:])
