# advopt fit --config configs/fit.yaml --data.observed.path A.csv --data.simulated.path B.csv
model:
  class_path: advopt.MLP
  init_args:
    hidden: [64, 64]
    learning_rate: 0.003
schedule:
  regularizer: full # or dropout, or l2, for an adaptive divergence
trainer:
  max_epochs: 20
  default_root_dir: runs/fit
