# CSS on BCSS-WSSS, as published. CSS is stage 1 alone:
#   css-wsss stage1 fit --config configs/css/bcss.yaml --data BCSS-WSSS --run-dir runs/css-bcss
recipe: paper
dataset: bcss
stage1:
  msgr_scales: [10, 12, 14]
