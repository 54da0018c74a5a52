#!/usr/bin/env bash
#SBATCH --job-name=css-wsss-predict --requeue --open-mode=append
# Segment slides. The tasks of a job array share them, each taking the next that is free.
#   bash|sbatch [--array=1-8 --gpus=1] stages/predict.sh MODEL OUT INPUT... [OPTION...]
exec css-wsss predict --model "$1" --out "$2" "${@:3}"
