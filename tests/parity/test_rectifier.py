"""The rectifier's typed graphs against the network that was trained."""

import subprocess
import sys

import pytest
import torch
from conftest import PHYSWAM, ROOT

sys.path.insert(0, str(ROOT / "tools/train"))
from physwam_train.files import read_tensors, write_tensors
from physwam_train.rectifier.network import Rectifier
from physwam_train.rectifier.pairs import Pairs, widened
from physwam_train.stages.rectifier import FORMAT

BUILTIN = ROOT / "engines/builtin/rectifier/rectifier.safetensors"


def answered(weights, folder):
    subprocess.run(
        [PHYSWAM, "scenes", "pairs", "-o", folder, "--seed", "0", "--scenarios", "12", "--answers", weights], check=True
    )
    return widened(Pairs(folder).shards[0])


@pytest.mark.parametrize("head", ["builtin", "temporal", "mlp"])
def test_rust_answers_as_pytorch_does(head, tmp_path):
    weights, pairs = BUILTIN, answered(BUILTIN, tmp_path / "builtin")
    if head != "builtin":
        torch.manual_seed(0)
        tensors = Rectifier(pairs, head).state_dict()
        noisy = {name: (tensor + 0.05 * torch.randn_like(tensor)).bfloat16() for name, tensor in tensors.items()}
        write_tensors(weights := tmp_path / "random.safetensors", FORMAT, noisy, head=head)
        pairs = answered(weights, tmp_path / "random")
    tensors, metadata = read_tensors(weights, FORMAT)
    network = Rectifier(pairs, metadata["head"])
    network.load_state_dict(tensors)

    torch.testing.assert_close(pairs["answers"], network(pairs), rtol=1e-4, atol=1e-4)
    print(f"largest difference: {(pairs['answers'] - network(pairs)).abs().max():.1e}")
    # The pictures took part.
    assert (pairs["answers"] - network(pairs | {"image": 0 * pairs["image"]})).abs().max() > 1e-2
