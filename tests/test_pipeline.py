import json
import shutil
import socket

import numpy as np
import pytest
import torch
import yaml
from huggingface_hub import constants
from PIL import Image
from safetensors.torch import load_file, save_file
from timm import create_model

import css_wsss
from css_wsss.data.images import read_image
from css_wsss.data.labels import label_in_name
from css_wsss.data.masks import read_mask, write_mask
from css_wsss.data.synthetic import SPEC
from css_wsss.run_folder import RunFolder
from css_wsss.training.stage1 import Stage1Module
from tests.helpers import TINY, contents, fail, metrics, save, start, succeed


def test_a_run_learns_and_fills_its_folder(data, finished):
    scores = metrics(finished)
    assert {stage: list(splits) for stage, splits in scores.items()} == {
        "stage1": ["val", "test"],
        "stage2": ["val", "test"],
    }
    assert scores["stage2"]["test"]["miou"] > 0.5  # one class everywhere scores below 0.2
    assert {path.name for path in (finished / "pseudo-masks").iterdir()} == {
        path.name for path in (data / "train").iterdir()
    }
    for path in (finished / "pseudo-masks").iterdir():
        assert np.take(label_in_name(path.name, SPEC), read_mask(path, SPEC)).all()
    config = yaml.safe_load((finished / "config.yaml").read_text())
    assert (config["format"], config["recipe"], config["versions"]["css-wsss"]) == (
        1,
        "lite",
        css_wsss.__version__,
    )


def test_gamma_and_the_factor_graph_move_in_training(finished):
    weights = load_file(finished / "stage1/model/model.safetensors")
    assert weights["c2rm.gamma"] != 0
    assert weights["c2rm.edges"].any()


def test_the_three_commands_give_what_run_gives(data, finished, tmp_path):
    succeed("stage1", "fit", *start(data, tmp_path), "--trainer.cache_gb", 0)
    succeed("pseudo-masks", "export", "--run-dir", tmp_path)
    succeed("stage2", "fit", "--run-dir", tmp_path, "--trainer.workers", 2)
    for part in ("pseudo-masks", "model"):
        assert contents(tmp_path / part) == contents(finished / part)
    assert metrics(tmp_path) == metrics(finished)


def test_predict_and_evaluate_give_the_runs_scores(data, finished, tmp_path):
    succeed("predict", "--model", finished / "model", "--out", tmp_path, data / "test/img")
    found = succeed(
        "evaluate",
        "--pred",
        tmp_path,
        "--truth",
        data / "test/mask",
        "--dataset",
        data / "spec.yaml",
        "--json",
    )
    found, expected = json.loads(found.out), metrics(finished)["stage2"]["test"]
    # A run scores on cached features, which are rounded to 16 bits.
    assert found.pop("iou") == pytest.approx(expected.pop("iou"), abs=1e-3)
    assert found == pytest.approx(expected, rel=5e-3)


def test_test_masks_and_names_change_no_prediction(own_data, finished, tmp_path):
    for number, image in enumerate(sorted((own_data / "test/img").iterdir())):
        name = f"{9 - number}-[0, 0, 1].png"
        image.rename(image.with_name(name))
        (own_data / "test/mask" / image.name).unlink()
        write_mask(own_data / "test/mask" / name, np.full((168, 168), 2, np.uint8), SPEC)
    succeed("run", *start(own_data, tmp_path / "run"))
    assert contents(tmp_path / "run/model") == contents(finished / "model")
    assert metrics(tmp_path / "run")["stage2"]["test"] != metrics(finished)["stage2"]["test"]


def test_a_new_test_split_is_scored_without_training_again(own_data, run, finished):
    for folder in ("img", "mask"):
        (own_data / "test" / folder / "test0.png").unlink()
    succeed("run", "--run-dir", run, "--data", own_data)
    assert contents(run / "model") == contents(finished / "model")
    assert metrics(run)["stage1"]["test"] != metrics(finished)["stage1"]["test"]


def test_a_lab_without_masks_with_patches_of_mixed_sizes(data, tmp_path):
    rng = np.random.default_rng(0)
    for number, path in enumerate(sorted((data / "train").iterdir())):
        label = label_in_name(path.name, SPEC)
        folder = "+".join(name for name, present in zip(SPEC.classes, label, strict=True) if present)
        height, width = rng.integers(30, 80, 2)
        save(
            tmp_path / "data" / folder / f"p {number}.jpg",
            np.asarray(Image.fromarray(read_image(path)).resize((width, height))),
        )
    save(tmp_path / "data/stroma/white.png", np.full((48, 48, 3), 255, np.uint8))
    settings = yaml.safe_load(TINY.read_text()) | {"dataset.white_background": True}
    scores = css_wsss.run(tmp_path / "data", data / "spec.yaml", tmp_path / "run", settings)
    assert list(scores["stage2"]) == ["val"]
    assert list(scores["stage2"]["val"]["label_f1"]) == list(SPEC.classes)
    assert scores["stage2"]["val"]["mean_label_f1"] > 0.6
    assert (read_mask(tmp_path / "run/pseudo-masks/stroma/white.png", SPEC) == 255).all()
    assert "held-out patches" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    "stage1",
    [
        "{encoder: {name: test_vit, weights: random, args: {depth: 1}}, msgr_layers: 1}",
        "{network: cam, c2rm: true, encoder: {name: test_resnet, weights: random}}",
    ],
)
def test_the_paper_recipe_runs_and_says_how_long(data, tmp_path, stage1):
    stage2 = "{cnn: {name: test_resnet, weights: random}, vit: {name: test_vit, weights: random}, width: 16}"
    short = [f"--stage{n}.{setting}" for n in (1, 2) for setting in ("max_steps=3", "batch_size=2", "validations=1")]
    options = (
        "--recipe",
        "paper",
        "--windows.size",
        64,
        "--stage1",
        stage1,
        "--stage2",
        stage2,
        "--trainer.accelerator",
        "cpu",
    )
    result = succeed("run", *start(data, tmp_path)[:-2], *options, *short)
    assert "will train for about a minute. --recipe lite" in result.err
    assert css_wsss.load(tmp_path).card.scale == pytest.approx(64 / 48)
    assert succeed("run", "--run-dir", tmp_path).out == result.out


def test_from_reuses_stage_1_and_masks_are_declared(finished, tmp_path):
    ablated = "--stage2.dino", "false", "--stage2.loss", "ce", "--seed", 1
    succeed("stage2", "fit", "--run-dir", tmp_path / "a", "--from", finished, *ablated)
    assert metrics(tmp_path / "a")["stage1"] == metrics(finished)["stage1"]
    assert not any("semantic" in name for name in load_file(tmp_path / "a/model/model.safetensors"))
    given = finished / "pseudo-masks"
    succeed("stage2", "fit", "--run-dir", tmp_path / "b", "--from", finished, "--masks", given)
    assert metrics(tmp_path / "b") == {"stage2": metrics(finished)["stage2"] | {"trained_on_masks": str(given)}}
    assert "stage1.ccp was True" in fail(
        "stage2", "fit", "--run-dir", tmp_path / "c", "--from", finished, "--stage1.ccp", "no"
    )


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--seed=1", "seed was 0, now 1"),
        ("--stage2.loss=ce", "stage2.loss was ugm, now ce"),
        ("--pseudo_masks.views=1", "pseudo_masks.views was 2"),
        ("--recipe=paper", "was made from something else"),
    ],
)
def test_changed_settings_neither_reuse_nor_overwrite(run, option, message):
    before = contents(run)
    assert message in fail("run", "--run-dir", run, option)
    assert contents(run) == before


def test_an_edited_config_or_changed_data_is_noticed(own_data, run):
    patch = next((own_data / "train").iterdir())
    save(patch, read_image(patch)[::-1])
    assert "the data's fingerprint was" in fail("run", "--run-dir", run, "--data", own_data)
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("ccp: true", "ccp: false"))
    assert "stage1.ccp was True" in fail("run", "--run-dir", run)


def test_stage_2_refuses_incomplete_changed_or_stale_masks(run, finished):
    for folder in ("stage2", "model"):
        shutil.rmtree(run / folder)
    mask = next((run / "pseudo-masks").iterdir())
    mask.unlink()
    assert "lacks masks for 1 of" in fail("stage2", "fit", "--run-dir", run)
    succeed("pseudo-masks", "export", "--run-dir", run)
    assert contents(run / "pseudo-masks") == contents(finished / "pseudo-masks")
    write_mask(mask, (read_mask(mask, SPEC) + 1) % 3, SPEC)
    assert "other masks than were exported" in fail("stage2", "fit", "--run-dir", run)
    shutil.rmtree(run / "stage1")
    succeed("stage1", "fit", "--run-dir", run, "--stage1.msgr", "false")
    assert "stage 1's fingerprint was" in fail("stage2", "fit", "--run-dir", run)


def test_two_processes_cannot_share_a_run(run):
    with RunFolder(run).locked():
        assert "Another process" in fail("run", "--run-dir", run)


def test_a_newer_run_folder_is_refused_by_name(run):
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("format: 1", "format: 2"))
    assert "config.yaml has format 2" in fail("run", "--run-dir", run)


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(data, finished, tmp_path, monkeypatch):
    healthy = Stage1Module.losses
    with monkeypatch.context() as patch:
        patch.setattr(Stage1Module, "losses", lambda m, b: {k: v / (m.step != 25) for k, v in healthy(m, b).items()})
        assert "stopped being finite" in fail("stage1", "fit", *start(data, tmp_path))
    assert "carries on from step 20" in succeed("stage1", "fit", "--run-dir", tmp_path).err
    assert contents(tmp_path / "stage1/model") == contents(finished / "stage1/model")


def test_out_of_memory_names_the_setting_which_can_then_be_lowered(data, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Stage1Module, "losses", lambda *_: torch.empty(2**60, dtype=torch.uint8))
        assert "--stage1.batch_size" in fail("stage1", "fit", *start(data, tmp_path))
    succeed("stage1", "fit", "--run-dir", tmp_path, "--stage1.batch_size", 2)


def test_a_collapse_is_said_plainly(data, tmp_path, monkeypatch):
    monkeypatch.setattr("css_wsss.networks.CSS.forward", lambda _, images: torch.zeros(len(images), 3, 4, 4))
    assert "stage1 collapsed to one class, tumour" in succeed("stage1", "fit", *start(data, tmp_path)).err
    succeed("pseudo-masks", "export", "--run-dir", tmp_path)  # on constant CAMs


def test_a_class_with_few_patches_is_named_before_training(own_data, tmp_path):
    for path in sorted((own_data / "train").glob("*1].png"))[3:]:
        path.unlink()
    result = succeed("stage1", "fit", *start(own_data, tmp_path / "run"), "--stage1.max_steps", 2)
    assert "lymphocytes is in only 3 of the training patches" in result.err


def test_missing_stage_2_weights_stop_the_run_before_stage_1(data, tmp_path):
    assert "does not exist" in fail("run", *start(data, tmp_path), "--stage2.cnn.weights", tmp_path / "none.pth")
    assert not (tmp_path / "stage1").exists()


def test_mixed_precision_trains(data, tmp_path):
    short = [f"--stage{n}.max_steps=2" for n in (1, 2)]
    succeed("run", *start(data, tmp_path), "--trainer.precision", "bf16-mixed", *short)
    assert all(tensor.float().isfinite().all() for tensor in load_file(tmp_path / "model/model.safetensors").values())


def test_with_cached_weights_a_run_opens_no_connection(data, tmp_path, monkeypatch):
    repository, commit = tmp_path / "hub/models--timm--test_resnet.r160_in1k", "0" * 40
    for folder in ("refs", f"snapshots/{commit}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    save_file(create_model("test_resnet").state_dict(), repository / f"snapshots/{commit}/model.safetensors")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    attempts = []

    def blocked(*arguments, **_):
        attempts.append(arguments)
        raise OSError("sockets are blocked")

    for owner, name in ((socket.socket, "connect"), (socket.socket, "connect_ex"), (socket, "getaddrinfo")):
        monkeypatch.setattr(owner, name, blocked)
    succeed("run", *start(data, tmp_path / "run"), "--stage2.cnn.weights", "pretrained", "--stage2.max_steps", 2)
    succeed("predict", "--model", tmp_path / "run/model", "--out", tmp_path / "out", data / "val/img")
    assert attempts == []
