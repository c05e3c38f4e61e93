"""The rectifier's loss and stage."""

import subprocess
from argparse import Namespace

import pytest
import torch
from fixtures import REFERENCE, train
from physwam_train.files import Refusal, read_tensors
from physwam_train.rectifier.loss import event_weights, loss, track_errors
from physwam_train.rectifier.network import HEADS, Rectifier
from physwam_train.rectifier.pairs import Pairs, widened
from physwam_train.stages.rectifier import FORMAT, Rectify
from torch.testing import assert_close


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder, binary = tmp_path_factory.mktemp("pairs"), REFERENCE.parents[1] / "target/release/physwam"
    subprocess.run([binary, "scenes", "pairs", "-o", folder, "--scenarios", "6"], check=True)
    return folder


def test_the_weight_is_50_at_an_event_and_falls_to_5_and_is_1_for_bystanders():
    involved, bystander = event_weights(torch.tensor([[8, 36]]), 36)[0]
    assert_close(involved[[6, 7, 18, 35]], torch.tensor([5.0, 50.0, 5.0, 5.0]))
    assert (involved[7:19].diff() < 0).all() and (bystander == 1).all()


def test_the_true_steps_leave_no_error_and_a_wrong_one_stays_to_the_end(pairs):
    batch = widened(Pairs(pairs).shards[0])
    target, is_struck = batch["target"], batch["impact"] < 36
    # A track that is given against its last pose before the impact passes through zero there.
    before = target[is_struck][torch.arange(is_struck.sum()), batch["impact"][is_struck] - 1, :3]
    assert is_struck.any() and before.abs().max() < 0.5
    target[is_struck, :, :3] -= before[:, None]

    steps = target[..., :3].diff(dim=2, prepend=target[:, :, :1, :3])
    guess = torch.cat([steps, target[..., 3:]], -1)
    assert track_errors(guess, batch).max() < 1e-4
    pair, actor = (batch["impact"] < 30).nonzero()[0]
    guess[pair, actor, 30, 0] += 2
    assert_close(track_errors(guess, batch)[pair, actor, 29:, 0], torch.tensor([0.0] + [2.0] * 6), rtol=0, atol=1e-4)


def test_the_stage_pulls_offsets_back_that_have_left_the_image(pairs):
    task = Rectify(Namespace(pairs=pairs, head="mlp", compile=False, bf16=False, batch=8))
    torch.nn.init.constant_(task.network.offsets.bias, 9.0)
    task(0.0, 0.0)[0].backward()
    assert (task.network.offsets.bias.grad > 0.1).all()


def test_the_heads_are_of_one_size(pairs):
    sizes = [sum(map(torch.numel, Rectifier(Pairs(pairs).shards[0], head).head.parameters())) for head in HEADS]
    assert max(sizes) < 1.02 * min(sizes)


@pytest.mark.parametrize("head", HEADS)
def test_the_stage_lowers_the_loss_and_replaces_no_other_file(head, pairs, tmp_path):
    batch, out = widened(Pairs(pairs).shards[0]), tmp_path / "weights.safetensors"
    train(f"rectifier --steps 20 --batch 8 --head {head} --pairs", pairs, "--out", out)
    network = Rectifier(batch, head)
    untrained = loss(network(batch), batch)[0]
    network.load_state_dict(read_tensors(out, FORMAT)[0])
    assert loss(network(batch), batch)[0] < 0.8 * untrained
    with pytest.raises(Refusal, match="the format is physwam-rectifier-pairs"):
        train("rectifier --steps 1 --pairs", pairs, "--out", next(pairs.glob("*.safetensors")))
