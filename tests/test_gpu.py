import contextlib
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

import css_wsss
from css_wsss.data.catalogue import read_catalogue
from css_wsss.data.images import read_image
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


def test_mixed_precision_reaches_every_weight_of_stage_1(data, finished):
    module, batch = module_and_batch("stage1", data, finished, "cpu")
    with torch.autocast("cpu", torch.bfloat16):
        loss = module.losses(batch)["loss"]
    loss.backward()
    assert [name for name, p in module.named_parameters() if p.requires_grad and p.grad is None] == []


@pytest.mark.parametrize("stage", ["stage1", "stage2"])
def test_a_step_compiles_to_one_graph(stage, data, finished):
    module, batch = module_and_batch(stage, data, finished, "cpu")
    compiled = torch.compile(module.eval().losses, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(batch), module.losses(batch))


def test_compiled_prediction_needs_one_graph_for_all_views_and_sizes(data, finished, monkeypatch):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    image = np.tile(read_image(data / "test/img/test0.png"), (3, 3, 1))
    model = css_wsss.load(finished, "cpu")
    model.views = 4
    expected = model.probabilities(image)
    model.compile()
    np.testing.assert_allclose(model.probabilities(image), expected, atol=1e-4)
    assert len(graphs) == 1


@needs_gpu
@pytest.mark.parametrize("compiled", [False, True])
def test_a_run_on_a_gpu(data, tmp_path, compiled):
    succeed("run", *start(data, tmp_path), "--trainer.accelerator", "gpu", "--trainer.compile", compiled)
    assert metrics(tmp_path)["stage2"]["test"]["miou"] > 0.5


@needs_gpu
@pytest.mark.parametrize("compiled", [False, True])
def test_a_gpu_predicts_as_a_cpu_does(data, finished, compiled):
    image = np.tile(read_image(data / "test/img/test0.png"), (12, 12, 1))
    on_cpu, on_gpu = (css_wsss.load(finished, device) for device in ("cpu", "cuda"))
    if compiled:
        on_gpu.compile()
    assert (on_cpu.predict(image) == on_gpu.predict(image)).mean() > 0.98
