import contextlib

import pytest
import torch
from torch.utils.data import default_collate

import css_wsss
from css_wsss.data.catalogue import read_catalogue
from css_wsss.data.training_data import TrainingData
from css_wsss.data.training_masks import TrainingMasks
from css_wsss.run_folder import RunFolder
from css_wsss.training.stages import assemble
from tests.helpers import metrics, start, succeed

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def module_and_batch(stage, data, finished, device):
    settings = RunFolder(finished).settings()
    training = TrainingData(read_catalogue(data, settings.dataset), settings.windows)
    masks = TrainingMasks(finished / "pseudo-masks", training.catalogue, "")
    parts = assemble(getattr(settings, stage), settings, training, masks)
    batch = default_collate([parts.windows[number] for number in range(4)])
    return parts.module.to(device), {name: tensor.to(device) for name, tensor in batch.items()}


@pytest.mark.parametrize("stage", ["stage1", "stage2"])
def test_a_step_never_reads_a_value_back_from_its_device(stage, data, finished, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    # Meta tensors have no values, so any read, or any tensor left on the host, is an error.
    module, batch = module_and_batch(stage, data, finished, "meta")
    module.losses(batch)["loss"].backward()
    assert [name for name, p in module.named_parameters() if p.requires_grad and p.grad is None] == []


@pytest.mark.parametrize("stage", ["stage1", "stage2"])
def test_a_step_compiles_to_one_graph(stage, data, finished):
    module, batch = module_and_batch(stage, data, finished, "cpu")
    compiled = torch.compile(module.eval().losses, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(batch), module.losses(batch))


@needs_gpu
@pytest.mark.parametrize("compiled", [False, True])
def test_a_run_on_a_gpu(data, tmp_path, compiled):
    succeed("run", *start(data, tmp_path), "--trainer.accelerator", "gpu", "--trainer.compile", compiled)
    assert metrics(tmp_path)["stage2"]["test"]["miou"] > 0.5


@needs_gpu
def test_a_gpu_predicts_as_a_cpu_does(data, finished):
    on_cpu, on_gpu = (
        css_wsss.load(finished, device).predict(data / "test/img/test0.png") for device in ("cpu", "cuda")
    )
    assert (on_cpu == on_gpu).mean() > 0.98
