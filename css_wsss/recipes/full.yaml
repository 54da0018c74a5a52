# The method of `lite` on the large encoders, with a longer schedule. Meant for a GPU.
extends: lite
windows:
  repeats: 8
stage1:
  encoder: {name: vit_base_patch16_dinov3.lvd1689m}
  batch_size: 16
  max_steps: 20000
pseudo_masks:
  views: 8
stage2:
  cnn: {name: resnest200e.in1k}
  vit: {name: vit_base_patch16_dinov3.lvd1689m}
  width: 256
  decoder_widths: [128, 64]
  head_width: 64
  batch_size: 16
  epochs: 20
  max_steps: 40000
  validations: 10
