import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from css_wsss.losses import ImageLabelLoss, UGMLoss
from css_wsss.networks import CSS, VitEncoder
from css_wsss.networks.weights import Backbone
from css_wsss.recipes import read_recipe
from css_wsss.settings import Stage1
from css_wsss.training.stage1 import Stage1Module
from css_wsss.training.stage2 import cross_entropy
from tests import literal


@pytest.mark.parametrize(
    ("probabilities", "target", "expected"),
    [((0.7, 0.2, 0.1), 0, 0.095925), ((0.7, 0.2, 0.1), 1, 1.461776), ((0.4, 0.35, 0.25), 0, 0.664739)],
)
def test_ugm_by_hand(probabilities, target, expected):
    loss = UGMLoss()(torch.tensor([probabilities]).log(), torch.tensor([target]))
    assert loss.item() == pytest.approx(expected, abs=1e-6)


@given(
    st.integers(2, 6),
    st.sampled_from([0.1, 2, 30]),
    st.sampled_from([(5, 7), (300, 295)]),
    st.integers(0, 99),
)
def test_ugm_and_its_gradient_are_the_literal_ones(classes, spread, size, seed):
    torch.manual_seed(seed)
    logits = (spread * torch.randn(3, classes, *size, dtype=torch.double)).requires_grad_()
    target = torch.randint(classes, (3, *size), dtype=torch.uint8).masked_fill(torch.rand(3, *size) < 0.2, 255)
    fast, slow = UGMLoss(0.4, 3)(logits, target), literal.ugm(logits, target, 0.4, 3)
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(*(torch.autograd.grad(1e4 * loss, logits) for loss in (fast, slow)))


@pytest.mark.parametrize("loss", [UGMLoss(), cross_entropy])
def test_a_batch_without_a_valid_pixel_is_harmless(loss):
    logits = torch.randn(2, 3, 4, 4, requires_grad=True)
    value = loss(logits, torch.full((2, 4, 4), 255))
    value.backward()
    assert value == 0
    assert not logits.grad.any()


def test_losses_stay_in_float32_under_mixed_precision():
    logits = torch.randn(2, 3, 4, 4).bfloat16().requires_grad_()
    target, labels = torch.randint(3, (2, 4, 4)), torch.tensor([[1.0, 0, 1], [0, 1, 0]])
    with torch.autocast("cpu", torch.bfloat16):
        losses = UGMLoss()(logits, target), ImageLabelLoss()(logits, labels)
    exact = literal.ugm(logits.float(), target), literal.image_label_loss(logits.float(), labels)
    torch.testing.assert_close(losses, exact)
    sum(losses).backward()
    assert logits.grad.isfinite().all()


def test_a_bag_scores_as_its_own_image_would():
    logits, labels = torch.randn(1, 3, 4, 6), torch.tensor([[[1.0, 0, 1], [0, 1, 0]]])
    bags = torch.zeros(1, 2, 4, 6)
    bags[0, 0, :, :4] = bags[0, 1, 1:, 3:] = 1
    parts = (
        literal.image_label_loss(logits[..., :4], labels[:, 0]),
        literal.image_label_loss(logits[..., 1:, 3:], labels[:, 1]),
    )
    loss = ImageLabelLoss()(logits, labels, bags, torch.tensor([[0.25, 0.75]]))
    torch.testing.assert_close(loss, 0.25 * parts[0] + 0.75 * parts[1])


def test_mean_pooling_is_a_multi_label_classifier():
    logits, labels = torch.randn(2, 3, 4, 4), torch.tensor([[1.0, 0, 1], [0, 1, 0]])
    expected = F.multilabel_soft_margin_loss(logits.mean((2, 3)), labels)
    torch.testing.assert_close(ImageLabelLoss("mean")(logits, labels), expected)


@pytest.mark.parametrize("progress", [0, 0.25])
def test_both_heads_learn_the_teachers_sharpened_maps_within_the_label(progress):
    torch.manual_seed(0)
    network = CSS(VitEncoder(Backbone("test_vit"), 32), 3, width=16, teacher=True).eval()
    settings = Stage1(**read_recipe("lite")["stage1"] | {"token_dropout": 0, "consistency": 2})
    module = Stage1Module(network, settings, steps=4)
    module.progress.fill_(progress)
    image, label = torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8), torch.tensor([1.0, 0, 1])
    batch = {"image": image, "labels": label.expand(2, 1, 3), "bags": torch.ones(2, 1, 2, 2)}
    losses = module.losses(batch | {"weights": torch.ones(2, 1), "support": label.view(3, 1, 1).expand(2, 3, 2, 2)})

    images = image.permute(0, 3, 1, 2)
    teacher, student = network.teacher(network.encoder(images)[0]).softmax(1), network(images).softmax(1)
    squared = teacher.detach() ** 2 * label.view(3, 1, 1)
    targets = squared / squared.sum(1, keepdim=True)
    torch.testing.assert_close(losses["dense_loss"], -(targets * student.log()).sum(1).mean())
    torch.testing.assert_close(losses["consistency_loss"], -2 * progress * (targets * teacher.log()).sum(1).mean())
    losses["dense_loss"].backward()
    assert all(parameter.grad is None for parameter in network.teacher.parameters())
