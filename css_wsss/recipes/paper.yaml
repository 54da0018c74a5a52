# CSS in stage 1 and C²RM-Seg's stage 2, with their published settings.
windows:
  context: false
  size: 224
  resize: true
  repeats: null
  balance: 0
  quarter_turns: false
  stain_jitter: 0
  blur: 0.5
stage1:
  encoder: {name: vit_small_patch16_224.augreg_in21k_ft_in1k, args: {drop_path_rate: 0.1}}
  frozen: false
  teacher: false
  width: null
  c2rm: false
  ccp: true
  msgr: true
  msgr_layers: 8
  msgr_scales: [10, 12, 14]
  batch_size: 32
  epochs: 10
  validations: 10
  encoder_optimiser: {kind: sgd, lr: 0.01, weight_decay: 0, decay_power: 0.9}
  head_optimiser: {kind: sgd, lr: 0.01, weight_decay: 0, decay_power: 0.9}
  test_views: 2
pseudo_masks:
  views: 2
stage2:
  cnn: {name: resnest200e.in1k}
  vit: {name: vit_base_patch16_dinov3.lvd1689m}
  dino: true
  gate: true
  width: 2048
  cnn_stages: 4
  decoder_widths: []
  head_width: 512
  loss: ugm
  crop: null
  stain_jitter: 0
  batch_size: 20
  epochs: 20
  validations: 20
  encoder_optimiser: {kind: sgd, lr: 0.01, weight_decay: 0.0005, decay_power: 0.9}
  head_optimiser: {kind: adamw, lr: 0.005, weight_decay: 0.0001, decay_power: 0}
  test_views: 1
