# C²RM-Seg on LUAD-HistoSeg, as published:
#   css-wsss run --config configs/c2rm-seg/luad.yaml --data LUAD-HistoSeg --run-dir runs/c2rm-seg-luad
recipe: paper
dataset: luad
stage1:
  network: cam
  # timm has no ResNet-38. Drop-path belongs to the recipe's ViT.
  encoder: {name: resnet50.a1_in1k, args: {drop_path_rate: 0}}
  c2rm: true
  cam_weights: [0.47, 0.06, 0.47]
  cam_loss_weights: [0.2, 0.3, 0.5]
  batch_size: 20
  encoder_optimiser: {lr: 0.01, weight_decay: 0.0005}
  head_optimiser: {lr: 0.1, weight_decay: 0.0005}
  test_views: 1
