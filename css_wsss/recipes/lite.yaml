# Our method on small encoders: minutes on a laptop.
windows:
  context: true
  size: 224
  resize: false
  repeats: 4
  balance: 0.5
  quarter_turns: true
  stain_jitter: 0.1
  blur: 0
stage1:
  encoder: {name: vit_small_patch14_dinov2.lvd142m, layers: [3, 5, 7]}
  frozen: true
  teacher: true
  width: 128
  c2rm: true
  ccp: true
  msgr: true
  msgr_layers: 2
  msgr_scales: [4, 8]
  batch_size: 10
  epochs: 10
  min_steps: 600
  max_steps: 4000
  warmup_steps: 20
  averaging: 0.3
  token_dropout: 0.3
  consistency: 2
  validations: 4
  encoder_optimiser: {kind: adamw, lr: 0.00002, weight_decay: 0.05, decay_power: 1}
  head_optimiser: {kind: adamw, lr: 0.006, weight_decay: 0.05, decay_power: 1}
  test_views: 1
pseudo_masks:
  views: 4
stage2:
  cnn: {name: convnext_atto.d2_in1k}
  vit: {name: vit_small_patch14_dinov2.lvd142m, layers: [3, 5, 7]}
  dino: true
  gate: true
  frozen_stages: 1
  width: 128
  cnn_stages: 3
  decoder_widths: [48, 24]
  head_width: 24
  loss: ugm
  crop: 128
  stain_jitter: 0.4
  batch_size: 8
  epochs: 5
  min_steps: 600
  max_steps: 6000
  warmup_steps: 15
  averaging: 0.3
  token_dropout: 0.4
  validations: 3
  encoder_optimiser: {kind: adamw, lr: 0.0003, weight_decay: 0.05, decay_power: 1}
  head_optimiser: {kind: adamw, lr: 0.004, weight_decay: 0.05, decay_power: 1}
  test_views: 1
