"""Train the rectifier of `physwam scenes`, into one file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import torch
from torch import Tensor, nn

from .. import loop
from ..files import Tensors, read_tensors, write_tensors
from ..options import autocast
from ..rectifier.loss import loss, straying
from ..rectifier.network import HEADS, Rectifier
from ..rectifier.pairs import Pairs

FORMAT = "physwam-rectifier"


def add_arguments(parser: ArgumentParser) -> None:
    loop.add_arguments(parser, steps=2500, batch=96, lr=5e-3, reads_model=False)
    parser.add_argument("--pairs", type=Path, required=True, help="the folder that `physwam scenes pairs` wrote")
    parser.add_argument("--head", choices=list(HEADS), default="temporal", help="they are of one size")


class Rectify(loop.Task):
    def __init__(self, args: Namespace) -> None:
        super().__init__()
        self.args, self.pairs = args, Pairs(args.pairs)
        self.network = Rectifier(self.pairs.shards[0], args.head)
        self.measure = torch.compile(self._measure) if args.compile else self._measure

    def _measure(self, batch: Tensors) -> tuple[Tensor, Tensors]:
        with autocast(self.args, self.device):
            guess, reach = self.network(batch), self.network.reach(batch)
        total, figures = loss(guess, batch)
        return total + (astray := straying(reach)), figures | {"astray": astray}

    def forward(self, progress: float, choice: float) -> tuple[Tensor, Tensors, int]:
        return *self.measure(self.pairs.draw(self.args.batch, self.device)), self.args.batch

    def hidden_weights(self) -> list[nn.Parameter]:
        return self.network.hidden_weights()

    def check_out(self, out: Path) -> None:
        if out.exists():
            read_tensors(out, FORMAT)

    def save(self, out: Path) -> None:
        weights = {name: tensor.bfloat16() for name, tensor in self.network.state_dict().items()}
        write_tensors(out, FORMAT, weights, head=self.args.head)
        out.chmod(0o644)


def run(args: Namespace) -> None:
    loop.Run(Rectify(args), args).finish()
