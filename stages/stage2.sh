#!/usr/bin/env bash
#SBATCH --job-name=css-wsss-stage2 --requeue --open-mode=append
# Train stage 2. Under sbatch, the job's tasks work as one team.
#   bash|sbatch stages/stage2.sh RUN [OPTION...]
exec ${SLURM_JOB_ID:+srun --kill-on-bad-exit} css-wsss stage2 fit --run-dir "$@" \
    ${SLURM_JOB_ID:+--trainer.num_nodes $SLURM_JOB_NUM_NODES --trainer.devices ${SLURM_NTASKS_PER_NODE:-1}}
