#!/usr/bin/env python3
"""Time every command and the start of both nodes, through the real programs, on small and large inputs.

The nodes use DDS, so run this in a network namespace that has only loopback, or leave them out with --only.
"""

import argparse
import json
import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import long_bag
from peers.rows import ROOT, built
from rosbags.rosbag2 import StoragePlugin

CAMERA_INSTANTS, LONG_DRIVE_SCENES = 200, 8
NODE_TIMEOUT_S = 60
# Each is a command, its input, and its arguments. A name in braces is one of `Inputs`.
COMMANDS = [
    ("export", "the built-in student", "export builtin:student -o out"),
    ("export", "the built-in student, in int8", "export builtin:student -o out --precision int8 --calibrate {drive}"),
    ("export", "2 of Edge's layers and the real VAE, in bf16", "export {checkpoint} -o out --precision bf16"),
    ("export", "`random:edge` whole, in bf16", "export random:edge -o out --precision bf16"),
    ("inspect", "the built-in student", "inspect builtin:student"),
    ("inspect", "a bundle of `random:edge`, 8 layers in f32", "inspect {large_bundle}"),
    ("inspect", "the long drive", "inspect {long_drive}"),
    ("calib check", "the camera bag", "calib check {cameras}"),
    ("calib convert", "the long drive", "calib convert {long_drive} -o out"),
    ("calib show", "the camera bag's last frame", "calib show {cameras} --at 19.5 -o out"),
    ("replay", "one instant", f"replay {shlex.quote(str(ROOT))}/tests/reference/nano/bag --no-checks"),
    ("replay", "one simulated drive", "replay {drive}"),
    ("replay", "the long drive, at 2 Hz", "replay {long_drive} --rate 2"),
    ("replay --report", "the long drive, at 2 Hz", "replay {long_drive} --rate 2 --report out"),
    ("replay", "the camera bag", "replay {cameras}"),
    ("replay --report", "the camera bag", "replay {cameras} --report out"),
    ("replay --mcap", "the camera bag", "replay {cameras} --mcap out"),
    ("replay --imagine", "5 s of one drive", "replay {drive} --to 5 --rate 2 --mode focused --imagine --report out"),
    (
        "validate",
        "the long drive, one setting",
        "validate {student} {long_drive} --teacher {plans} --setting direct:2:8",
    ),
    ("sim", "1 scene", "sim --episodes 1 --seed {seed}"),
    ("sim", "20 scenes, the expert", "sim --episodes 20 --seed {seed} --driver expert"),
    ("sim --bag", "2 scenes, the expert", "sim --episodes 2 --seed {seed} --driver expert --bag out"),
    ("sim --hard", "4 incidents", "sim --hard --episodes 4 --nominal 0 --seed {seed}"),
    ("sim --hard", "100 incidents, the expert", "sim --hard --episodes 100 --nominal 0 --seed {seed} --driver expert"),
    ("scenes random", "1 scene", "scenes random 1 --seed {seed} -o out"),
    ("scenes random", "20 scenes", "scenes random 20 --seed {seed} -o out"),
    ("scenes random", "20 scenes, `--physics --render`", "scenes random 20 --seed {seed} --physics --render -o out"),
    ("scenes make", "30 s and 32 road users", "scenes make {crowd} -o out"),
    ("demo", "1 scene", "demo --seed {seed} -o out"),
    ("windows", "20 scenes, stills", "windows --episodes 20 --seed {seed} -o out"),
    ("windows", "4 scenes, clips", "windows --episodes 4 --seed {seed} --clips -o out"),
]


@dataclass(frozen=True)
class Cost:
    wall_s: float
    processor_s: float
    peak_kb: int


class Inputs:
    """Each is made, untimed, when it is first asked for."""

    def __init__(self, physwam: str, folder: Path, camera_bag: Path, seed: int) -> None:
        self.folder, self.camera_bag, self.seed = folder, camera_bag, seed
        expert = f"sim --driver expert --seed {seed} --episodes"
        teacher = "--model builtin:teacher --mode direct --steps 2 --rate 2 --fresh-noise --no-checks"
        sizes = "--arch edge --layers 2 --attention direct --front 416x234"
        # The path to make is each one's last argument.
        self.recipes = {
            "drive": (physwam, f"{expert} 1 --bag"),
            "long_drive": (physwam, f"{expert} {LONG_DRIVE_SCENES} --bag"),
            "student": (physwam, "export builtin:student -o"),
            "large_bundle": (physwam, "export random:edge --layers 8 -o"),
            "plans": (physwam, f"replay {{long_drive}} {teacher} --plans"),
            "checkpoint": (sys.executable, f"{shlex.quote(str(ROOT))}/benches/random_checkpoint.py {sizes}"),
        }

    def __getitem__(self, name: str) -> str:
        if name == "seed":
            return str(self.seed)
        path = self.folder / f"{name}-{self.seed}"
        if not path.exists() and name == "cameras":
            long_bag.write(path, long_bag.first_messages(self.camera_bag), CAMERA_INSTANTS, StoragePlugin.MCAP)
        elif name == "crowd":
            path.write_text(json.dumps(crowd(self.seed)))
        elif not path.exists():
            program, arguments = self.recipes[name]
            run([program, *self.fill(arguments), str(path)], self.folder)
        return str(path / "checkpoint" if name == "checkpoint" else path)

    def fill(self, arguments: str) -> list[str]:
        return [self[word[1:-1]] if word.startswith("{") else word for word in shlex.split(arguments)]


def crowd(road: int) -> dict[str, object]:
    """The largest scene file: the ego runs into a queue, beside oncoming traffic."""

    def track(along_m: float, way_m: float, left_m: float = 0) -> list[dict[str, float]]:
        return [{"t_s": 30 * end, "along_m": along_m + way_m * end, "left_m": left_m} for end in (0, 1)]

    tracks = [track(60 + 8 * car, 30) for car in range(16)] + [track(120 + 8 * car, -120, 3.8) for car in range(15)]
    others = [{"name": f"car{index}", "track": points} for index, points in enumerate(tracks)]
    return {"physwam_scene": 1, "road": road, "duration_s": 30, "ego": track(0, 200), "others": others}


def run(command: list[str], folder: Path | str) -> None:
    """Status 1 is a check that failed on usable input, and takes as long as one that passed."""
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        raise SystemExit(f"{shlex.join(command)} ended with status {done.returncode}:\n{done.stderr}")


def processor_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_command(command: list[str], parent: Path) -> Cost:
    """GNU time gives the memory, since a child of this process starts with this process's peak."""
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        start, used = time.perf_counter(), processor_s()
        run(["/usr/bin/time", "-q", "-f", "%M", "-o", "peak", *command], folder)
        return Cost(time.perf_counter() - start, processor_s() - used, int(Path(folder, "peak").read_text()))


@contextmanager
def node(command: list[str], ready: str) -> Iterator[int]:
    """Gives the process's id once it has logged `ready`."""
    config = ["--config", str(ROOT / "ros/config/sim.yaml")]
    with subprocess.Popen([*command, *config], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        timeout = threading.Timer(NODE_TIMEOUT_S, process.kill)
        timeout.start()
        try:
            if not any(ready in line for line in process.stderr or ()):
                raise SystemExit(f"{shlex.join(command)} ended, or hung, before it logged `{ready}`")
            yield process.pid
        finally:
            timeout.cancel()
            process.kill()


def time_node(command: list[str], ready: str, others: list[tuple[list[str], str]]) -> Cost:
    links = json.loads(subprocess.check_output(["ip", "-json", "link", "show", "up"]))
    if any(link.get("ifname", "lo") != "lo" for link in links):
        raise SystemExit("the nodes need a network namespace with only loopback; or leave them out with --only")
    with ExitStack() as running:
        for other in others:
            running.enter_context(node(*other))
        start, used = time.perf_counter(), processor_s()
        with node(command, ready) as pid:
            wall_s, status = time.perf_counter() - start, Path(f"/proc/{pid}/status").read_text()
        return Cost(wall_s, processor_s() - used, int(status.split("VmHWM:")[1].split()[0]))


def rows(programs: dict[str, str], inputs: Inputs) -> Iterator[tuple[str, str, Callable[[], Cost]]]:
    physwam = programs["physwam"]

    def time_arguments(arguments: str) -> Cost:
        return time_command([physwam, *inputs.fill(arguments)], inputs.folder)

    for name, given, arguments in COMMANDS:
        yield name, given, partial(time_arguments, arguments)
    monitor = ([programs["physwam-monitor"]], "is in shadow")
    others = [monitor, ([physwam, "follow"], "sends"), ([physwam, "sim", "--ros"], "serves scene")]
    yield "physwam-monitor", "until it is in shadow", partial(time_node, *monitor, [])
    planner = partial(time_node, [physwam, "run"], "planning with", others)
    yield "run", "until its first plan for `sim --ros`, discovery included", planner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bag", type=Path, help="a bag with three JPEG cameras, whose first frames make the camera bag")
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX", help="of `COMMAND: INPUT`")
    parser.add_argument("--seed", type=int, default=7000, help="the first simulated scene")
    parser.add_argument("--programs", type=Path, metavar="DIR", help="time these programs, and build none")
    parser.add_argument("--inputs", type=Path, metavar="DIR", help="keep the inputs here, about 4 GB, for the next run")
    args = parser.parse_args()
    names = ["physwam", "physwam-monitor"]
    programs = {name: str(args.programs.resolve() / name) for name in names} if args.programs else built("plan")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (args.inputs or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        print(f"{len(os.sched_getaffinity(0))} cores\n")
        print("| Command | Input | Wall time | Processor time | Peak memory |\n|---|---|---|---|---|", flush=True)
        for name, given, measure in rows(programs, Inputs(programs["physwam"], folder, args.bag, args.seed)):
            if args.only.search(f"{name}: {given}"):
                cost = measure()
                figures = f"{cost.wall_s:.2f} s | {cost.processor_s:.2f} s | {cost.peak_kb * 1024 / 1e6:.0f} MB"
                print(f"| `{name}` | {given} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
