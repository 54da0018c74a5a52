# CSS on LUAD-HistoSeg, as published. CSS is stage 1 alone:
#   css-wsss stage1 fit --config configs/css/luad.yaml --data LUAD-HistoSeg --run-dir runs/css-luad
recipe: paper
dataset: luad
stage1:
  msgr_scales: [6, 8, 10, 12, 14]
