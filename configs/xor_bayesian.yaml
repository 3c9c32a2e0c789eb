# The paper's first experiment: Bayesian optimization of a boosted adaptive divergence.
simulator: advopt.problems.toys.xor
observed:
  truth: {angle: 0.0}
  events: 65536
space:
  angle: [-0.19635, 1.5708]
budget: 131072
method:
  class_path: advopt.Bayesian
  init_args:
    family:
      class_path: advopt.BoostedTrees
      init_args: {capacity: log} # or linear; full is the Jensen-Shannon baseline
directory: runs/xor_bayesian
