"""A whole `direct` plan in PyTorch, on a bundle's own weights, with physwam's caching.

It is written as a PyTorch user would for speed: joined projections, fused attention, cuDNN's convolutions with the
channels last, the two side views as one batch, and every activation in the bundle's 16-bit type.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
ACTION_WIDTH = 9
Pair = tuple[Tensor, Tensor]
Wrapper = Callable[[Callable[..., Any]], Callable[..., Any]]


def read_network(bundle: Path, part: str, device: str, dtype: torch.dtype) -> tuple[Any, dict[str, Tensor]]:
    """The graph's nodes, and its weights by name, in order."""
    graph = json.loads((bundle / f"{part}.graph.json").read_text())
    data, weights = torch.from_numpy(np.memmap(bundle / f"{part}.weights", mode="c")), {}
    for each in graph["weights"]:
        stored = DTYPES[each["dtype"]]
        values = data[each["offset"] :][: int(np.prod(each["shape"])) * stored.itemsize].view(stored)
        values = values.view(each["shape"]).to(device, dtype)
        weights[each["name"]] = values.contiguous(memory_format=torch.channels_last) if values.dim() == 4 else values
    return graph["nodes"], weights


def encode(nodes: list[tuple[int, str, Any, list[int]]], weights: list[Tensor], images: Tensor) -> Tensor:
    """Runs one view's nodes on a batch of images, [B,H,W,3] in bytes, and gives their patches."""
    x = (images.permute(0, 3, 1, 2) / 127.5 - 1).to(weights[0].dtype)
    x = F.pad(x, (0, -x.shape[3] % 16, 0, -x.shape[2] % 16), mode="reflect").permute(0, 2, 3, 1).contiguous()
    values = {nodes[0][0]: x}
    for index, name, op, inputs in nodes[1:]:
        x, *rest = (values[each] for each in inputs)
        bias = weights[op["bias"]] if op.get("bias") is not None else None
        if name == "conv":
            before, after = op["window"]["padding"]
            x = F.pad(x, (0, 0, 0, after - before, 0, after - before)) if after > before else x
            x = F.conv2d(x.permute(0, 3, 1, 2), weights[op["weight"]], bias, op["window"]["stride"], before)
            x = x.permute(0, 2, 3, 1)
        elif name == "linear":
            x = F.linear(x, weights[op["weight"]], bias)
        elif name == "norm":
            x = F.rms_norm(x, x.shape[-1:], weights[op["gain"]], op["epsilon"])
        elif name == "attention":
            x = F.scaled_dot_product_attention(*(each.flatten(1, 2)[:, None] for each in (x, *rest))).view(x.shape)
        elif name == "patches":
            rows, columns = op["kept"]
            x = F.pad(x[:, :rows, :columns], (0, 0, 0, columns % 2, 0, rows % 2))
            x = x.reshape(len(x), (rows + 1) // 2, 2, (columns + 1) // 2, -1).transpose(2, 3).flatten(3).flatten(0, 2)
        else:
            x = x + rest[0] if name == "add" else F.silu(x)
        values[index] = x
    return x


def layer(
    x: Tensor, weights: list[Tensor], epsilon: float, past: Pair, angles: Pair, seen: Tensor, skipped: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The next state of all but the first `skipped` tokens, and all keys and values."""
    first_gain, projection, query_gain, key_gain, out, second_gain, up, down = weights
    key_heads, head = past[0].shape[1:]

    def turn(x: Tensor, gain: Tensor) -> Tensor:
        (low, high), (cos, sin) = F.rms_norm(x, (head,), gain, epsilon).chunk(2, -1), angles
        return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)

    heads = F.linear(F.rms_norm(x, x.shape[-1:], first_gain, epsilon), projection).view(len(x), -1, head)
    query, key, value = heads.split([heads.shape[1] - 2 * key_heads, key_heads, key_heads], 1)
    query, key, value = turn(query, query_gain), torch.cat([past[0], turn(key, key_gain)]), torch.cat([past[1], value])
    x, query = x[skipped:], query[skipped:]
    # The queries of one key head become rows of one matrix, which every fused kernel takes.
    query = query.view(len(x), key_heads, -1, head).transpose(0, 1).reshape(1, key_heads, -1, head)
    attended = F.scaled_dot_product_attention(query, key.transpose(0, 1)[None], value.transpose(0, 1)[None], seen)
    x = x + F.linear(attended.reshape(key_heads, len(x), -1).transpose(0, 1).flatten(1), out)
    inner = F.linear(F.rms_norm(x, x.shape[-1:], second_gain, epsilon), up).split(down.shape[1], -1)
    active = F.relu(inner[0]).square() if len(inner) == 1 else inner[0] * F.silu(inner[1])
    return x + F.linear(active, down), key, value


class Plan:
    """`given` is what `benches/gpu_plan.rs` prints."""

    def __init__(self, bundle: Path, given: dict[str, Any], device: str) -> None:
        spec = json.loads((bundle / "model.json").read_text())["spec"]
        self.given, self.dtype, self.poses = given, DTYPES[spec["precision"]], spec["future_frames"]
        self._read_encoder(bundle, device)
        self._read_denoiser(bundle, spec["layers"], device)

        rows, text_rows, clean = len(given["visible"]), given["text_rows"], given["clean_rows"]
        views = zip(given["images"], spec["views"], strict=True)
        front, *sides = (torch.tensor(data, dtype=torch.uint8).view(v["height"], v["width"], 3) for data, v in views)
        self.inputs = [front[None], torch.stack(sides), torch.tensor(given["tokens"]).view(rows, -1)]
        self.generated = torch.tensor(given["generated"], device=device).view(rows, -1)[clean:].bool()
        self.times = self.weights["time_table"][torch.tensor(given["timesteps"]).view(-1, rows)]
        self.cos, self.sin = (torch.tensor(given[f]).view(rows, 1, -1).to(device, self.dtype) for f in ("cos", "sin"))

        head = 2 * self.cos.shape[-1]
        table = np.fromfile(bundle / "prompts.bin", np.float32).reshape(spec["layers"], 2, -1, spec["key_width"])
        text = torch.from_numpy(np.concatenate([table[:, :, start:end] for start, end in given["text"]], 2))
        self.text = text.unflatten(-1, (-1, head)).to(device, self.dtype)
        keys, edges = torch.arange(text_rows - text.shape[2], text_rows + rows), torch.tensor(given["visible"])
        seen = ((edges[:, ::2, None] <= keys) & (keys < edges[:, 1::2, None])).any(1)
        group = self.layers[0][4].shape[1] // spec["key_width"]
        seen = torch.where(seen, 0, -torch.inf).repeat_interleave(group, 0).to(device, self.dtype)
        self.seen = seen, seen[clean * group :].clone()

    def _read_encoder(self, bundle: Path, device: str) -> None:
        nodes, weights = read_network(bundle, "encoder", device, self.dtype)
        self.views: list[list[tuple[int, str, Any, list[int]]]] = []
        self.vae = list(weights.values())
        for index, node in enumerate(nodes[:-1]):
            name, op = (node["op"], {}) if isinstance(node["op"], str) else next(iter(node["op"].items()))
            self.views += [[]] * (name == "input")
            self.views[-1].append((index, name, op, node["inputs"]))

    def _read_denoiser(self, bundle: Path, layers: int, device: str) -> None:
        nodes, self.weights = read_network(bundle, "denoiser", device, self.dtype)
        self.epsilon = nodes[-2]["op"]["norm"]["epsilon"]
        groups = [
            ["input_layernorm_moe_gen"],
            [f"self_attn.add_{part}_proj" for part in "qkv"],
            *([f"self_attn.{name}"] for name in ("norm_added_q", "norm_added_k", "to_add_out")),
            ["post_attention_layernorm_moe_gen"],
            ["mlp_moe_gen.up_proj", "mlp_moe_gen.gate_proj"],
            ["mlp_moe_gen.down_proj"],
        ]

        def joined(index: int, names: list[str]) -> Tensor:
            names = [f"layers.{index}.{name}.weight" for name in names]
            return torch.cat([self.weights.pop(name) for name in names if name in self.weights])

        self.layers = [[joined(index, names) for names in groups] for index in range(layers)]

    def run(self, wrap: Wrapper, front: Tensor, sides: Tensor, tokens: Tensor) -> Tensor:
        """All action rows. The encoder and each layer go through `wrap`."""
        clean, weights = self.given["clean_rows"], self.weights
        patches = torch.cat(
            [wrap(encode)(*each) for each in zip(self.views, [self.vae] * 2, [front, sides], strict=False)]
        )
        past, sample = [(key, value) for key, value in self.text], tokens[clean:]
        corrected = last = older = torch.zeros_like(sample)
        for step, (sigma, c, p) in enumerate(self.given["sampler"]):
            first, x = clean if step else 0, sample.to(self.dtype)
            if step == 0:
                x = torch.cat([torch.cat([patches, tokens[:clean, patches.shape[1] :].to(self.dtype)], 1), x])
            x = F.linear(x, weights["embedding.weight"]) + self.times[step, first:]
            angles = self.cos[first:], self.sin[first:]
            for index, own in enumerate(self.layers):
                is_last = index + 1 == len(self.layers)
                seen, skipped = self.seen[step > 0 or is_last], (clean - first) * is_last
                x, key, value = wrap(layer)(x, own, self.epsilon, past[index], angles, seen, skipped)
                past[index] = key[: -len(sample)], value[: -len(sample)]
            x = F.rms_norm(x, x.shape[-1:], weights["norm_moe_gen.weight"], self.epsilon)
            estimate = sample - sigma * F.linear(x, weights["head.weight"], weights["head.bias"]).float()
            corrected = c[0] * sample + c[1] * corrected + c[2] * estimate + c[3] * last + c[4] * older
            sample = torch.where(self.generated, p[0] * corrected + p[1] * estimate + p[2] * last, sample)
            last, older = estimate, last
        actions = sample[:, self.given["action"] :][:, :ACTION_WIDTH]
        return actions.view(-1, 1 + self.poses, ACTION_WIDTH)[:, 1:].flatten(0, 1)
