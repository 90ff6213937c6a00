# Two checked multi-node jobs, small enough for the sandbox:
#   hpclaunch submit examples/nightly.yaml --cluster DIR/cluster.yaml
# On a real cluster, add gpus_per_node, raise the sizes, and set limits that fit the hardware.
name: nightly

defaults:
  walltime: 5m

jobs:
  allreduce:
    nodes: 2
    workload: allreduce
    options: {sizes: 8..4MiB}
    expect:
      busbw: {min: 0.001}  # GB/s

  embedding:
    nodes: 4
    workload: embedding
    options: {tables: 8, rows: 100000, dim: 64, pooling: 10, batch: 2048, steps: 10}
    expect:
      samples_per_second: {min: 100}
