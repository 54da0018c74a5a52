import pytest
import torch
from torch.nn import functional as F

from css_wsss.networks import (
    C2RM,
    CCP,
    CSS,
    MSGR,
    CamClassifier,
    CnnEncoder,
    DualPath,
    MaskDecoder,
    VitEncoder,
)
from css_wsss.networks.teacher import Teacher
from css_wsss.networks.weights import Backbone
from css_wsss.training.stage_module import drop_channels
from tests import literal


def tiny_vit(**options):
    return VitEncoder(Backbone("test_vit", {"depth": 2, "embed_dim": 32}), 64, **options)


def assert_same_function(fast, slow, leaves):
    """Equal outputs, and equal gradients of a random projection of them."""
    torch.testing.assert_close(fast, slow)
    directions = [torch.randn_like(output) for output in fast]
    torch.testing.assert_close(*(torch.autograd.grad(outputs, leaves, directions) for outputs in (fast, slow)))


def test_ccp_is_equations_10_to_21():
    module = CCP(12).double()
    tokens, class_token = (torch.randn(size, dtype=torch.double, requires_grad=True) for size in ((3, 10, 12), (3, 12)))
    outputs = module(tokens, class_token), literal.ccp(module, tokens, class_token)
    assert_same_function(*outputs, [tokens, class_token, *module.parameters()])


@pytest.mark.parametrize("grid", [(5, 7), (1, 3), (6, 2)])
@pytest.mark.parametrize("scales", [(10, 12, 14), (2, 4, 6, 8, 16, 18)])
def test_msgr_is_equations_22_to_39(grid, scales):
    module = MSGR(8, 3, scales).double().eval()
    nodes = torch.randn(2, *grid, 8, dtype=torch.double, requires_grad=True)
    assert_same_function([module(nodes)], [literal.msgr(module, nodes, scales)], [nodes, *module.parameters()])


def test_msgr_that_starts_at_zero_only_normalises():
    nodes = torch.randn(2, 4, 4, 8)
    torch.testing.assert_close(MSGR(8, start_at_zero=True)(nodes), F.layer_norm(nodes, (8,)))


def test_c2rm_is_its_equations():
    module = C2RM(16).double()
    with torch.no_grad():
        module.gamma.fill_(0.7)
        module.edges.normal_()
    features = torch.randn(2, 16, 3, 5, dtype=torch.double, requires_grad=True)
    assert_same_function([module(features)], [literal.c2rm(module, features)], [features, *module.parameters()])


def test_c2rm_starts_as_the_identity_without_self_loops():
    module, features = C2RM(16, factors=4), torch.randn(2, 16, 3, 3)
    assert torch.equal(module(features), features)
    torch.testing.assert_close(module.adjacency(), (1 - torch.eye(4)) / 3)


def test_the_mask_decoder_does_not_degenerate_for_two_classes():
    logits = MaskDecoder(8, classes=2, width=64).eval()(torch.randn(1, 4, 4, 8))
    assert (logits[..., 0] - logits[..., 1]).abs().std() > 0.05


@pytest.mark.parametrize("part", ["c2rm", "ccp", "msgr"])
def test_each_part_of_css_switches_off(part):
    everything = {"c2rm": True, "ccp": True, "msgr": True, "msgr_layers": 1}
    whole, less = (CSS(tiny_vit(), 3, **options) for options in (everything, everything | {part: False}))
    assert {name.split(".")[0] for name in whole.state_dict().keys() - less.state_dict().keys()} == {part}
    assert less(torch.rand(2, 3, 64, 96) * 255).shape == (2, 3, 4, 6)


def test_the_cnn_classifier_fuses_rectified_cams_and_feeds_c2rm_forward():
    encoder = CnnEncoder(Backbone("test_resnet"), (2, 3, 4), output_stride=8, frozen_norm=True)
    network, images = CamClassifier(encoder, 3, cam_weights=(0.1, 0.7, 0.2)), torch.rand(2, 3, 64, 64) * 255
    first, second, third = network.class_maps(images)
    assert third.shape == (2, 3, 8, 8)
    torch.testing.assert_close(network(images), 0.1 * first.relu() + 0.7 * second.relu() + 0.2 * third.relu())
    network.c2rm[0].gamma.data.fill_(1)
    assert not torch.allclose(network.class_maps(images)[2], third)


def test_the_dual_path_is_its_equation():
    network = DualPath(CnnEncoder(Backbone("test_resnet"), (4,)), tiny_vit(), 3, width=16, head_width=8).eval()
    images = torch.rand(2, 3, 64, 64) * 255
    structural = network.pyramid(network.structural(images)[0])
    semantic = F.interpolate(network.adapter(network.semantic(images)[0].permute(0, 3, 1, 2)), 2, mode="bilinear")
    gate = torch.sigmoid(network.gate[:2](structural))
    assert gate.shape == (2, 1, 2, 2)
    torch.testing.assert_close(network(images), network.head(structural + gate * semantic))


def test_the_teacher_is_half_its_token_and_half_the_neighbourhood():
    teacher = Teacher(1, 1, 1)
    teacher.layers = torch.nn.Identity()
    grid = torch.zeros(1, 3, 4, 1)
    grid[0, 1, 1] = 36
    # Corners have 4 neighbours with themselves, edges 6, and the inside 9.
    assert teacher(grid)[0, 0].tolist() == [[4.5, 3, 3, 0], [3, 20, 2, 0], [4.5, 3, 3, 0]]


def test_token_dropout_takes_a_channel_from_a_whole_image():
    torch.manual_seed(0)
    dropped = drop_channels(torch.ones(4, 3, 3, 500), 0.2, training=True)
    assert torch.equal(dropped, dropped[:, :1, :1].expand_as(dropped))
    assert not torch.equal(dropped[0], dropped[1])
    assert dropped.unique().tolist() == [0, 1.25]
    assert float(dropped.mean()) == pytest.approx(1, abs=0.04)
