# The paper's second experiment: Pythia's strong coupling, by Bayesian optimization.
simulator:
  class_path: advopt.problems.z_decays.ZDecays
  init_args:
    features: advopt.tune_observables
observed:
  truth:
    TimeShower:alphaSvalue: 0.1365
  events: 65536
space:
  TimeShower:alphaSvalue: [0.06, 0.25]
budget: 65536
method:
  class_path: advopt.Bayesian
  init_args:
    family:
      class_path: advopt.BoostedTrees
      init_args: {capacity: log, library: lightgbm} # the paper used catboost, an extra
directory: runs/pythia_alphas_bayesian
