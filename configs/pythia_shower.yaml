# A closure test: recover Monash's three shower parameters.
simulator:
  class_path: advopt.problems.z_decays.ZDecays
observed: # pseudo-data; for real data, give a path
  truth:
    TimeShower:alphaSvalue: 0.1365
    TimeShower:pTmin: 0.5
    TimeShower:pTminChgQ: 0.5
  events: 65536
space:
  TimeShower:alphaSvalue: [0.06, 0.25]
  TimeShower:pTmin: [0.1, 2]
  TimeShower:pTminChgQ: [0.1, 2]
budget: 65536
workers: 2
directory: runs/pythia_shower
