import pytest
import timm
import torch
from safetensors.torch import save_file

from css_wsss import hub
from css_wsss.errors import UserError
from css_wsss.networks import CnnEncoder, VitEncoder
from css_wsss.networks.feature_cache import FeatureCache
from css_wsss.networks.novelty import Novelty
from css_wsss.networks.weights import Backbone

SMALL = {"depth": 2, "embed_dim": 48, "num_heads": 2}
IMAGES = torch.randint(256, (3, 3, 64, 64), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("vit_base_patch16_dinov3.lvd1689m", SMALL),
        ("vit_small_patch16_224.augreg_in21k_ft_in1k", SMALL | {"img_size": 64}),
        (
            "vit_small_patch16_224.dino",
            SMALL | {"img_size": 64, "class_token": False, "global_pool": "avg", "fc_norm": False},
        ),
    ],
)
def test_a_vit_from_a_file_gives_timms_tokens(name, arguments, tmp_path):
    reference = timm.create_model(name, num_classes=0, **arguments).eval()
    save_file(reference.state_dict(), tmp_path / "vit.safetensors")
    grid, class_token = VitEncoder(Backbone.find(name, str(tmp_path / "vit.safetensors"), arguments), 64)(IMAGES)
    mean, std = (torch.tensor(reference.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    tokens = reference.forward_features((IMAGES / 255 - mean) / std)
    torch.testing.assert_close(grid.flatten(1, 2), tokens[:, -16:], atol=1e-4, rtol=0)
    expected = tokens[:, 0] if reference.num_prefix_tokens else tokens.mean(1)
    torch.testing.assert_close(class_token, expected, atol=1e-4, rtol=0)


def test_a_14_px_vit_gives_a_16_px_grid_and_stays_frozen():
    encoder = VitEncoder(Backbone("vit_small_patch14_dinov2", SMALL), 64, layers=(0, 1)).train()
    assert encoder(IMAGES)[0].shape == (3, 4, 4, 96)
    assert not encoder.vit.training
    assert not any(parameter.requires_grad for parameter in encoder.parameters())


def test_resnest_loads_from_a_file_and_only_strictly(tmp_path):
    state = timm.create_model("resnest14d").state_dict()
    torch.save(state, tmp_path / "whole.pth")
    encoder = CnnEncoder(Backbone.find("resnest14d", str(tmp_path / "whole.pth")), (3, 4))
    assert torch.equal(encoder.cnn.layer4[0].conv1.weight, state["layer4.0.conv1.weight"])
    del state["layer2.0.conv1.weight"]
    torch.save(state, tmp_path / "part.pth")
    with pytest.raises(UserError, match=r"part\.pth.*layer2"):
        CnnEncoder(Backbone.find("resnest14d", str(tmp_path / "part.pth")), (3, 4))


def test_a_file_with_layers_that_the_vit_lacks_is_refused(tmp_path):
    save_file(timm.create_model("test_vit", depth=1, init_values=0.1).state_dict(), tmp_path / "vit.safetensors")
    with pytest.raises(UserError, match=r"unexpected blocks\.0\.ls1"):
        VitEncoder(Backbone.find("test_vit", str(tmp_path / "vit.safetensors"), {"depth": 1}), 64)


def test_weights_that_cannot_be_had_are_an_error(monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(hub, "hf_hub_download", unreachable)
    with pytest.raises(UserError, match=r"resnest200e.*could not be downloaded"):
        Backbone.find("resnest200e.in1k")
    with pytest.raises(UserError, match="timm has no model"):
        Backbone.find("resnet_unheard_of")


def test_a_hub_encoder_brings_its_architecture_and_normalisation(monkeypatch, tmp_path):
    model = timm.create_model("test_vit", num_classes=0, depth=1, pretrained_cfg_overlay={"mean": (0.7, 0.5, 0.7)})
    timm.models._hub.save_for_hf(model, tmp_path, model_args={"depth": 1}, safe_serialization=True)
    monkeypatch.setattr(hub, "hf_hub_download", lambda repository, name, **_: tmp_path / name)
    encoder = VitEncoder(Backbone.find("hf-hub:lab/encoder"), 64)
    assert torch.equal(encoder.vit.blocks[0].mlp.fc1.weight, model.blocks[0].mlp.fc1.weight)
    assert encoder.pixels.mean.flatten().tolist() == pytest.approx([178.5, 127.5, 178.5])


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize(("gigabytes", "passes"), [(1, 3), (2000 / 2**30, 5), (0, 6)])
def test_the_cache_encodes_a_view_once_within_its_bound(gigabytes, passes, on_disk, tmp_path):
    encoder = VitEncoder(Backbone("test_vit", SMALL), 64)
    plain = encoder(IMAGES)[0]
    encoder.use_cache(FeatureCache(gigabytes, tmp_path if on_disk else None))
    calls = []
    encoder.vit.blocks[0].register_forward_hook(lambda *_: calls.append(1))
    first, second = encoder(IMAGES)[0], encoder(IMAGES.flip(0))[0].flip(0)
    assert len(calls) == passes
    assert torch.equal(first, second)
    torch.testing.assert_close(first, plain, atol=5e-3, rtol=0)


def test_encoders_do_not_share_cached_features():
    cache, encoders = FeatureCache(1), [VitEncoder(Backbone("test_vit", SMALL), 64) for _ in range(2)]
    for encoder in encoders:
        encoder.use_cache(cache)
    assert not torch.allclose(encoders[0](IMAGES)[0], encoders[1](IMAGES)[0], atol=0.1)


def test_novelty_flags_what_training_never_showed():
    novelty = Novelty(8)
    novelty.fit(torch.randn(40, 10, 10, 8))
    assert (novelty(torch.randn(10, 10, 10, 8)) > 1).float().mean() < 0.02
    assert (novelty(torch.randn(10, 10, 10, 8) + 4) > 1).all()
