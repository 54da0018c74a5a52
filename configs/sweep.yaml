# A W&B sweep over stage 2, on the pseudo-masks of a finished run:
#   wandb sweep --project css-wsss configs/sweep.yaml
#   BASE_RUN=runs/luad wandb agent ENTITY/css-wsss/SWEEP_ID
program: css-wsss
method: bayes
metric: {name: final/val/miou, goal: maximize}
parameters:
  stage2.head_optimiser.lr: {distribution: log_uniform_values, min: 0.0005, max: 0.005}
  stage2.margin: {values: [0.1, 0.3, 0.5]}
  stage2.stain_jitter: {values: [0.1, 0.2, 0.4]}
command:
  - ${env}
  - css-wsss
  - stage2
  - fit
  - --from
  - ${envvar:BASE_RUN}
  - --run-dir
  - runs/sweep/${envvar:WANDB_RUN_ID}
  - --wandb
  - online
  - ${args}
