#!/usr/bin/env python3
"""Time a `direct` plan on the CUDA back end and in PyTorch, in turn and on the same weights, and print the ratios.

Each side starts from images in the host's memory, and ends with action rows there. Only PyTorch and NumPy are needed.
The exit status is 1 if a ratio misses its target.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import torch
from peers.from_bundle import Plan, Wrapper
from peers.rows import Row, built, print_table, take_turns, timed

STEPS, SAMPLES = 4, 8
# In the network's units, in which the noise has a size of 1.
TOLERANCE = 0.05


class Ours:
    """A running `benches/gpu_plan.rs`."""

    def __init__(self, program: str, bundle: Path, device: str) -> None:
        command = [program, str(bundle), device, str(STEPS), str(SAMPLES)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        self.answers = map(json.loads, self.process.stdout)
        self.given = next(self.answers)
        self.actions: list[list[float]] = []

    def plan(self) -> float:
        print(file=self.process.stdin, flush=True)
        answer = next(self.answers)
        self.actions = answer["actions"]
        return answer["ms"]


def eager(plan: Plan, wrap: Wrapper, device: str) -> Callable[[], torch.Tensor]:
    return lambda: plan.run(wrap, *(each.to(device) for each in plan.inputs)).cpu()


def captured(plan: Plan, wrap: Wrapper) -> Callable[[], torch.Tensor]:
    """The whole plan as one CUDA graph, fed from pinned memory."""
    pinned, inputs = [each.pin_memory() for each in plan.inputs], [each.cuda() for each in plan.inputs]
    for _ in range(2):
        plan.run(wrap, *inputs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        actions = plan.run(wrap, *inputs)

    def run() -> torch.Tensor:
        for source, staged, target in zip(plan.inputs, pinned, inputs, strict=True):
            target.copy_(staged.copy_(source), non_blocking=True)
        graph.replay()
        return actions.cpu()

    return run


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="from `physwam export random:NAME`, in bf16, f16 or f32")
    parser.add_argument("--int8", type=Path, metavar="BUNDLE", help="the same model in int8, for our side only")
    parser.add_argument("--program", help="a built benches/gpu_plan.rs [default: build it]")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only tries the script")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    program = args.program or built("gpu_plan")["gpu_plan"]
    bundles = [bundle for bundle in (args.bundle, args.int8) if bundle]
    ours = {bundle.name: Ours(program, bundle, args.device) for bundle in bundles}
    exact = ours[args.bundle.name]

    plan = Plan(args.bundle, exact.given, args.device)
    plain: Wrapper = lambda function: function  # noqa: E731
    compiled: Wrapper = cache(partial(torch.compile, dynamic=False, fullgraph=True))
    peers = {"PyTorch, eager": eager(plan, plain, args.device)}
    if args.device == "cuda":
        peers["PyTorch, CUDA graph"] = captured(plan, plain)
        peers["PyTorch, `torch.compile` and CUDA graph"] = captured(plan, compiled)
    else:
        peers["PyTorch, `torch.compile`"] = eager(plan, compiled, args.device)

    our_sides: dict[str, Callable[[], float]] = {name: side.plan for name, side in ours.items()}
    times = take_turns({name: timed(run) for name, run in peers.items()} | our_sides, turns=5, runs=10)
    results = {name: run() for name, run in peers.items()} | {name: torch.tensor(s.actions) for name, s in ours.items()}
    for name, actions in results.items():
        difference = (actions - results[args.bundle.name]).square().mean().sqrt().item()
        print(f"{name} differs from {args.bundle.name} by {difference:.2g}", file=sys.stderr)
        if name in peers and not difference <= TOLERANCE:
            raise SystemExit(f"{name} does not agree with physwam")

    fastest = min(peers, key=times.__getitem__)
    rows = [Row(w, name, times[name], times[w], 2 if name == fastest else None) for w in ours for name in peers]
    print_table(rows)
    sys.exit(any(row.is_missed for row in rows))


if __name__ == "__main__":
    main()
