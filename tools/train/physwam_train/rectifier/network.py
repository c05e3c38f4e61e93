"""The rectifier's network. `tools/scenes/src/rectifier/network.rs` is the same network as a typed graph."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..files import Tensors

WIDTH, HEAD, LAYERS, EPSILON = 128, 32, 2, 1e-6
DILATIONS = (1, 2, 4)
# What an output of 1 stands for: a step in x, y and yaw; a lean in z, roll and pitch; and the log odds of an impact.
UNITS = (0.5, 0.25, 0.05, 0.05, 0.05, 0.05, 4.0)


def mlp(*widths: int) -> nn.Sequential:
    layers = [(nn.SiLU(), nn.Linear(before, after)) for before, after in itertools.pairwise(widths)]
    return nn.Sequential(*[layer for pair in layers for layer in pair][1:])


class Norm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        # Autocast leaves the gain in f32, which the fused kernel does not take.
        return F.rms_norm(x, self.normalized_shape, self.weight.to(x.dtype), EPSILON)


class Attention(nn.Module):
    """Each token [B,A,C] attends to rows of its own [B,A,K,D]."""

    def __init__(self, row_width: int) -> None:
        super().__init__()
        self.norm, self.query, self.out = Norm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.key, self.value = nn.Linear(row_width, WIDTH), nn.Linear(row_width, WIDTH)

    def forward(self, x: Tensor, rows: Tensor) -> Tensor:
        parts = (self.query(self.norm(x))[:, :, None], self.key(rows), self.value(rows))
        query, keys, values = (part.unflatten(-1, (-1, HEAD)) for part in parts)
        shares = ((query * keys).sum(-1, keepdim=True) * HEAD**-0.5).softmax(2)
        return x + self.out((shares * values).sum(2).flatten(-2))


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.others, self.agents, self.map = Norm(WIDTH), Attention(WIDTH), Attention(WIDTH)
        self.norm, self.ffn = Norm(WIDTH), mlp(WIDTH, 3 * WIDTH, WIDTH)

    def forward(self, x: Tensor, others: Tensor, neighbours: Tensor, fixtures: Tensor) -> Tensor:
        x = self.agents(x, torch.einsum("bakn,bnc->bakc", others, self.others(x)) + neighbours)
        x = self.map(x, fixtures)
        return x + self.ffn(self.norm(x))


class Convolution(nn.Module):
    """Over time, with three taps. The first and last frames are repeated beyond the ends."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.norm, self.dilation = Norm(width), dilation
        self.before, self.now, self.after, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        now, reach = self.norm(x), self.dilation
        before = torch.cat([now[:, :, :1].expand(-1, -1, reach, -1), now[:, :, :-reach]], 2)
        after = torch.cat([now[:, :, reach:], now[:, :, -1:].expand(-1, -1, reach, -1)], 2)
        return x + self.out(F.silu(self.before(before) + self.now(now) + self.after(after)))


class TemporalHead(nn.Module):
    """Copies the token over time, joins each frame's embedding and features, and convolves."""

    def __init__(self, frames: int, frame_width: int, width: int = 64) -> None:
        super().__init__()
        self.token, self.frames = nn.Linear(WIDTH, width), nn.Linear(frame_width, width)
        self.times = nn.Parameter(0.1 * torch.randn(frames, width))
        self.blocks = nn.Sequential(*(Convolution(width, dilation) for dilation in DILATIONS))
        self.out = mlp(width, 2 * width, len(UNITS))

    def forward(self, token: Tensor, frames: Tensor) -> Tensor:
        seen = self.frames(frames)
        return self.out(self.blocks(self.token(token)[:, :, None] + self.times.to(seen.dtype) + seen))


class MlpHead(nn.Module):
    """Maps the token and all frames' features to all frames' outputs. Its width gives it the other head's size."""

    def __init__(self, frames: int, frame_width: int, width: int = 73) -> None:
        super().__init__()
        self.token, self.frames = nn.Linear(WIDTH, width), nn.Linear(frames * frame_width, width)
        self.out = mlp(width, width, frames * len(UNITS))

    def forward(self, token: Tensor, frames: Tensor) -> Tensor:
        return self.out(F.silu(self.token(token) + self.frames(frames.flatten(2)))).unflatten(-1, (-1, len(UNITS)))


HEADS: dict[str, type[TemporalHead] | type[MlpHead]] = {"temporal": TemporalHead, "mlp": MlpHead}


class Rectifier(nn.Module):
    """From a batch of pairs to a guess [B,A,T,7] for each actor and frame. It starts by changing nothing."""

    def __init__(self, example: Tensors, head: str) -> None:
        super().__init__()
        keys, meeting_width = example["neighbours"].shape[-2:]
        self.track, self.offsets = mlp(example["tracks"].shape[-1], WIDTH, WIDTH), nn.Linear(WIDTH, 2 * keys)
        self.meeting = mlp(meeting_width, WIDTH, WIDTH, WIDTH)
        self.image = Attention(example["image"].shape[-1])
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm, self.head = Norm(WIDTH), HEADS[head](*example["frames"].shape[-2:])
        for name, module in self.named_modules():
            if isinstance(module, nn.Linear):
                gain = 0 if module in (self.offsets, self.head.out[-1]) else 0.3 if name.endswith("out") else 1
                nn.init.normal_(module.weight, 0, gain * module.in_features**-0.5)
                nn.init.zeros_(module.bias)
        nn.init.uniform_(self.offsets.bias, -0.5, 0.5)

    def hidden_weights(self) -> list[nn.Parameter]:
        linears = (module for module in self.modules() if isinstance(module, nn.Linear))
        return [layer.weight for layer in linears if layer not in (self.offsets, self.head.out[-1])]

    def reach(self, batch: Tensors) -> Tensor:
        """How far from each actor the image is read, in tokens along each axis."""
        return self.offsets(self.track(batch["tracks"])).abs()

    def forward(self, batch: Tensors) -> Tensor:
        x = self.track(batch["tracks"])
        # Deformable attention: the image is read bilinearly where the token asks, near the actor.
        places = batch["anchors"][:, :, None] + self.offsets(x).unflatten(-1, (-1, 2))
        tents = (1 - (places[:, :, :, None] - batch["grid"][:, None, None]).abs()).relu()
        x = self.image(x, torch.einsum("bakn,bnc->bakc", tents[..., 0] * tents[..., 1], batch["image"]))
        others = batch["others"][..., None] == torch.arange(x.shape[1], device=x.device)
        neighbours, fixtures = self.meeting(torch.stack([batch["neighbours"], batch["fixtures"]]))
        for layer in self.layers:
            x = layer(x, others.to(x.dtype), neighbours, fixtures)
        return self.head(self.norm(x), batch["frames"]).float() * x.new_tensor(UNITS, dtype=torch.float32)
