# A closure test: recover Monash's strong coupling from hadronic Z decays made by Pythia.
simulator:
  class_path: advopt.problems.z_decays.ZDecays # advopt.Pythia, with the settings for LEP
  init_args:
    features: advopt.tune_observables
observed: # pseudo-data; for real data, give a path
  truth:
    TimeShower:alphaSvalue: 0.1365
  events: 65536
space:
  TimeShower:alphaSvalue: [0.06, 0.25]
budget: 16384
workers: 2
directory: runs/pythia_alphas
