import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tifffile
import torch
from PIL import Image

import css_wsss
from css_wsss import hub
from css_wsss.data.images import read_image
from css_wsss.errors import UserError
from css_wsss.training.checkpoint import Checkpoint
from tests.helpers import ROOT, fail, noise, succeed, write_slide

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("folder", ["model", "stage1/model"])
def test_a_format_1_model_still_predicts_the_same(folder):
    expected = np.asarray(Image.open(FORMAT_1 / f"{folder}.png"))
    assert len(np.unique(expected)) == 3
    assert (css_wsss.load(FORMAT_1 / folder, "cpu").predict(FORMAT_1 / "image.png") == expected).mean() > 0.999


def test_a_format_1_run_folder_still_opens(tmp_path):
    assert "| demo lite | stage2 | test | 1 |" in succeed("report", FORMAT_1, "--out", tmp_path).out


def test_the_model_folder_holds_no_pickle_and_no_path(finished):
    assert sorted(path.name for path in (finished / "model").iterdir()) == ["model.json", "model.safetensors"]
    assert "/" not in (finished / "model/model.json").read_text()


def test_a_hub_id_loads_and_a_mistyped_path_stays_local(finished, monkeypatch):
    asked = []
    monkeypatch.setattr(hub, "hf_hub_download", lambda repo, name, **_: asked.append(repo) or finished / "model" / name)
    with pytest.raises(UserError, match=r"holds no model\.json"):
        css_wsss.load("runs/patient-7")
    assert np.array_equal(css_wsss.load("hf-hub:lab/model").predict(noise()), css_wsss.load(finished).predict(noise()))
    assert set(asked) == {"lab/model"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda card: card.update(format=2), r"model\.json has format 2"),
        (lambda card: card["network"].update(width=32), "not this model's"),
        (lambda card: card["network"]["cnn"].update(name="hf-hub:some/where"), "timm has no model"),
        (lambda card: card["network"]["cnn"].update(args={"checkpoint_path": "x"}), "may not have"),
    ],
)
def test_a_changed_card_is_refused(finished, tmp_path, change, message):
    folder = shutil.copytree(finished / "model", tmp_path / "model")
    card = json.loads((folder / "model.json").read_text())
    change(card)
    (folder / "model.json").write_text(json.dumps(card))
    with pytest.raises(UserError, match=message):
        css_wsss.load(folder)


def test_a_checkpoint_never_runs_code(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"format": 1, "weights": MakesAFile()}, tmp_path / "last.ckpt")
    with pytest.raises(UserError, match="more than tensors"):
        Checkpoint.load(tmp_path / "last.ckpt")
    assert not (tmp_path / "ran").exists()
    torch.save({"format": 7}, tmp_path / "last.ckpt")
    with pytest.raises(UserError, match="has format 7"):
        Checkpoint.load(tmp_path / "last.ckpt")


def test_onnx_agrees_with_pytorch_at_any_batch_size(data, finished, tmp_path):
    assert "does not end in .onnx" in fail("export", "--model", finished, "--out", finished / "model/model.json")
    succeed("export", "--model", finished, "--out", tmp_path / "m.onnx")
    assert str(ROOT).encode() not in (tmp_path / "m.onnx").read_bytes()
    session, model = onnxruntime.InferenceSession(tmp_path / "m.onnx"), css_wsss.load(finished, "cpu")
    assert json.loads(session.get_modelmeta().custom_metadata_map["css_wsss_card"])["window"] == 64
    image = read_image(data / "test/img/test0.png")[:64, :64]
    for batch in (1, 5):
        (logits,) = session.run(None, {"image": np.stack([image.transpose(2, 0, 1)] * batch)})
        np.testing.assert_allclose(torch.tensor(logits[-1]).softmax(0), model.probabilities(image), atol=1e-4)


def test_int8_is_kept_only_if_it_holds_the_accuracy_and_serves_slides(data, run, tmp_path, monkeypatch):
    strict = shutil.copytree(run, tmp_path / "strict")
    for folder, allowed in ((run, 0.05), (strict, -1)):
        monkeypatch.setattr("css_wsss.training.acceleration.MAX_LOSS", allowed)
        monkeypatch.setattr("css_wsss.training.acceleration.MIN_AGREEMENT", 0.9)
        succeed("stage2", "fit", "--run-dir", folder, "--trainer.int8", "true")
    assert not (strict / "model/int8.onnx").exists()

    slide = write_slide(tmp_path / "a.tif", read_image(data / "test/img/test0.png"))
    for out, options in (("int8", []), ("float", ["--float32"])):
        succeed("predict", "--model", run, "--out", tmp_path / out, slide, "--device", "cpu", *options)
    int8, exact = (tifffile.imread(tmp_path / out / "a.ome.tif") for out in ("int8", "float"))
    assert 0.95 < (int8 == exact).mean() < 1

    other = shutil.copytree(FORMAT_1 / "model", tmp_path / "other")
    shutil.copy(run / "model/int8.onnx", other)
    assert "another model's" in fail("predict", "--model", other, "--out", tmp_path / "x", slide, "--device", "cpu")
