#!/usr/bin/env bash
#SBATCH --job-name=css-wsss-report --requeue --open-mode=append
# Write the report.
#   bash|sbatch stages/report.sh RUN
exec css-wsss report "$@"
