# Give this after a run's config, to simulate in HTCondor jobs:
#   advopt calibrate --config run.yaml --config configs/cluster_htcondor.yaml
cluster:
  class_path: advopt.Dask
  init_args:
    jobs: 64
    cluster: dask_jobqueue.HTCondorCluster
    options: {cores: 1, memory: 4GB, disk: 2GB}
rounds: 6
