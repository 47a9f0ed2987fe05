# Use with `--workflow-profile slurm`. Each rule states its own memory, time and GPUs.
executor: slurm
jobs: 64
cores: 64
local-cores: 4
# A pre-empted or cancelled job starts again from its journal.
retries: 2
rerun-incomplete: true
keep-going: true
scheduler: greedy
# Outputs can take a while to show on a network file system.
latency-wait: 60
# default-resources:
#   slurm_account: my-account
#   slurm_partition: cpu
# set-resources:
#   ask_local_model: {slurm_partition: gpu, mem_mb: 64000}
#   segment_predictions: {slurm_partition: gpu}
