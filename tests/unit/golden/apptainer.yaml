workload_dir: /lustre/me/bin
job_setup: [module load openmpi]
variables: {DATASET: /gpfs/criteo}
defaults: {account: ml-perf, partition: batch}
container_runtime: apptainer
