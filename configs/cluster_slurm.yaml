# Give this after a run's config, to simulate in Slurm jobs:
#   advopt calibrate --config run.yaml --config configs/cluster_slurm.yaml
# Jobs are replaced as they reach their walltime, which needs only to outlast the longest call.
cluster:
  class_path: advopt.Dask
  init_args:
    jobs: 64
    cluster: dask_jobqueue.SLURMCluster
    options: {cores: 1, memory: 4GB, walltime: "04:00:00"} # add your queue and account
rounds: 6
