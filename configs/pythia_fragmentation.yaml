# A closure test: recover Monash's six fragmentation parameters.
simulator:
  class_path: advopt.problems.z_decays.ZDecays
observed: # pseudo-data; for real data, give a path
  truth:
    StringPT:sigma: 0.335
    StringZ:bLund: 0.98
    StringZ:aExtraSQuark: 0
    StringZ:aExtraDiquark: 0.97
    StringZ:rFactC: 1.32
    StringZ:rFactB: 0.855
  events: 262144
space:
  StringPT:sigma: [0, 1]
  StringZ:bLund: [0.2, 2]
  StringZ:aExtraSQuark: [0, 2]
  StringZ:aExtraDiquark: [0, 2]
  StringZ:rFactC: [0, 2]
  StringZ:rFactB: [0, 2]
budget: 262144
workers: 2
directory: runs/pythia_fragmentation
