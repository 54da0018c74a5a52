# Untrained encoders small enough for a test.
recipe: lite
windows: {size: 64, repeats: 2}
stage1:
  encoder: &vit {name: test_vit, weights: random, layers: [0, 1], args: {depth: 2, embed_dim: 32}}
  width: 16
  batch_size: 4
  epochs: 0.1
  min_steps: 40
  warmup_steps: 2
  validations: 2
  head_optimiser: {lr: 0.01}
pseudo_masks: {views: 2}
stage2:
  cnn: {name: test_resnet, weights: random}
  vit: *vit
  frozen_stages: 0
  width: 16
  cnn_stages: 2
  decoder_widths: [8]
  head_width: 8
  encoder_optimiser: {lr: 0.005}
  crop: 48
  batch_size: 8
  averaging: 0.1
  epochs: 0.1
  min_steps: 40
  warmup_steps: 2
  validations: 2
  head_optimiser: {lr: 0.01}
  test_views: 1
trainer: {accelerator: cpu, int8: false}
