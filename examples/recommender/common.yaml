# What the jobs of suite.yaml share. The limits and paths are examples: set your own.
variables:
  DATASET: /lustre/datasets/criteo  # a cluster file's variables win over this

defaults:
  walltime: 15m

jobs:
  .gpu:
    gpus_per_node: 8
    container: ${IMAGE}
    mounts: ["${DATASET}:/data:ro"]
    clusters:
      west: {gpus_per_node: 4}  # takes the merge requests when east is busy
      sandbox: {container: null, mounts: null, gpus_per_node: 0}  # its GPUs are fake

  .per_merge:
    extends: .gpu
    tags: [merge_request]
    changes: ["src/**/*", "ci/**/*", CMakeLists.txt]

  .daily:
    extends: .gpu
    tags: [daily]

  .training:
    script: train.sub
    variables: {SCALE: 0.0001, BATCH: 256}
    metrics:
      samples: {regex: 'samples_per_second +([0-9.]+)', reduce: mean, kind: speed}
    expect: {samples: {min: 1}}
    artifacts: [model.json]
