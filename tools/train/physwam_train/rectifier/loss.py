"""The event-weighted L1 loss on tracks in six degrees of freedom."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..files import Tensors

AT_EVENT, INVOLVED = 10.0, 5.0
FRAMES_BEFORE, FRAMES_AFTER = 1, 10
# Of x, y, yaw, z, roll and pitch. The small ones would be drowned without it.
AXES = (1.0, 1.0, 5.0, 20.0, 20.0, 20.0)
# Steps are also learnt this far before an impact, in case it is called early.
EARLY = 2
IMPACT = 2.0
# In tokens. An offset that leaves the image gets no gradient from it, so nothing else would bring it back.
REACH = 0.5


def straying(reach: Tensor) -> Tensor:
    return (reach.float() - REACH).relu().mean()


def event_weights(event: Tensor, frames: int) -> Tensor:
    """[B,A,T], from each actor's event frame [B,A], which is `frames` if it has none."""
    since = torch.arange(frames, device=event.device) - event[..., None] + FRAMES_BEFORE
    span, is_involved = FRAMES_BEFORE + FRAMES_AFTER, (event < frames)[..., None]
    in_time = torch.where(is_involved & (since >= 0) & (since <= span), AT_EVENT ** (1 - since / span), 1.0)
    return in_time * torch.where(is_involved, INVOLVED, 1.0)


def track_errors(guess: Tensor, batch: Tensors) -> Tensor:
    """[B,A,T,6], if each impact is called at its true frame. Until then, a track keeps its input in the plane."""
    frames, impact = guess.shape[2], batch["impact"][..., None, None]
    time = torch.arange(frames, device=guess.device)[:, None]
    sums = guess[..., :3].cumsum(2)
    planar = sums - (sums * (time == impact - 1)).sum(2, keepdim=True) - batch["target"][..., :3]
    is_free = (impact < frames) & (time >= impact - 1 - EARLY)
    return torch.cat([planar * is_free, guess[..., 3:6] - batch["target"][..., 3:]], -1).abs()


def loss(guess: Tensor, batch: Tensors) -> tuple[Tensor, Tensors]:
    frames = guess.shape[2]
    errors, weights = track_errors(guess, batch), event_weights(batch["event"], frames)
    is_struck = torch.arange(frames, device=guess.device) >= batch["impact"][..., None]
    impact = F.binary_cross_entropy_with_logits(guess[..., 6], is_struck.float(), reduction="none")
    total = (((errors * errors.new_tensor(AXES)).sum(-1) + IMPACT * impact) * weights).sum() / weights.sum()
    means = errors.detach().mean((0, 1, 2))
    return total, {
        "loss": total,
        "xy_m": means[:2].sum(),
        "yaw": means[2],
        "lean": means[3:].sum(),
        "impact": impact.mean(),
    }
