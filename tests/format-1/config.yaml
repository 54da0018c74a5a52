format: 1
versions: {css-wsss: 0.1.0, torch: 2.14.1, lightning: 2.6.6, timm: 1.1.0, segmentation-models-pytorch: 0.6.0, albumentations: 2.0.8,
  numpy: 2.4.6}
fingerprint: b1ac992b333b0596ec6d6fd54d57f629
recipe: lite
seed: 0
data: data
masks: null
dataset:
  name: demo
  classes: [tumour, stroma, lymphocytes]
  colours: ['#d62728', '#2ca02c', '#1f5fd6']
  ignore_index: null
  mpp: 1.0
  scale: null
  white_background: false
  name_pattern: ^(?P<source>.+?)-(?P<x>\d+)-(?P<y>\d+)(?:-?\s*\[|$)
windows: {context: true, size: 64, resize: false, repeats: 2, balance: 0.5, quarter_turns: true, stain_jitter: 0.1,
  blur: 0.0}
stage1:
  batch_size: 4
  epochs: 0.1
  min_steps: 40
  max_steps: 4000
  warmup_steps: 2
  averaging: 0.3
  token_dropout: 0.3
  validations: 2
  encoder_optimiser: {kind: adamw, lr: 2.0e-05, weight_decay: 0.05, decay_power: 1.0}
  head_optimiser: {kind: adamw, lr: 0.01, weight_decay: 0.05, decay_power: 1.0}
  test_views: 1
  network: css
  encoder:
    name: test_vit
    weights: random
    args: {depth: 1, embed_dim: 16}
    layers: [0]
  frozen: true
  teacher: true
  width: 16
  c2rm: true
  ccp: true
  msgr: true
  msgr_layers: 2
  msgr_scales: [4, 8]
  cam_weights: [1.0, 1.0, 1.0]
  consistency: 2.0
  orthogonality_weight: 0.1
  cam_loss_weights: [0.2, 0.3, 0.5]
pseudo_masks: {views: 2}
stage2:
  batch_size: 8
  epochs: 0.1
  min_steps: 100
  max_steps: 6000
  warmup_steps: 2
  averaging: 0.1
  token_dropout: 0.4
  validations: 2
  encoder_optimiser: {kind: adamw, lr: 0.005, weight_decay: 0.05, decay_power: 1.0}
  head_optimiser: {kind: adamw, lr: 0.01, weight_decay: 0.05, decay_power: 1.0}
  test_views: 1
  cnn:
    name: test_resnet
    weights: random
    args:
      channels: [8, 8, 8, 8]
      stem_width: 8
    layers: [-1]
  vit:
    name: test_vit
    weights: random
    args: {depth: 1, embed_dim: 16}
    layers: [0]
  dino: true
  gate: true
  frozen_stages: 0
  width: 16
  cnn_stages: 2
  decoder_widths: [8]
  head_width: 8
  loss: ugm
  margin: 0.3
  steepness: 5.0
  crop: 48
  stain_jitter: 0.4
trainer: {accelerator: cpu, devices: 1, num_nodes: 1, precision: auto, compile: false, int8: false, workers: null,
  cache_gb: 3.0, cache_dir: null}
wandb: {mode: disabled, project: css-wsss, entity: null, images: false}
