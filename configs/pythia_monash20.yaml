# A closure test: recover Monash's twenty shower, fragmentation and flavour parameters.
simulator:
  class_path: advopt.problems.z_decays.ZDecays
observed: # pseudo-data; for real data, give a path
  truth:
    TimeShower:alphaSvalue: 0.1365
    TimeShower:pTmin: 0.5
    TimeShower:pTminChgQ: 0.5
    StringPT:sigma: 0.335
    StringZ:bLund: 0.98
    StringZ:aExtraSQuark: 0
    StringZ:aExtraDiquark: 0.97
    StringZ:rFactC: 1.32
    StringZ:rFactB: 0.855
    StringFlav:probStoUD: 0.217
    StringFlav:probQQtoQ: 0.081
    StringFlav:probSQtoQQ: 0.915
    StringFlav:probQQ1toQQ0: 0.0275
    StringFlav:etaSup: 0.6
    StringFlav:etaPrimeSup: 0.12
    StringFlav:decupletSup: 1
    StringFlav:mesonUDvector: 0.5
    StringFlav:mesonSvector: 0.55
    StringFlav:mesonCvector: 0.88
    StringFlav:mesonBvector: 2.2
  events: 1000000
space:
  TimeShower:alphaSvalue: [0.06, 0.25]
  TimeShower:pTmin: [0.1, 2]
  TimeShower:pTminChgQ: [0.1, 2]
  StringPT:sigma: [0, 1]
  StringZ:bLund: [0.2, 2]
  StringZ:aExtraSQuark: [0, 2]
  StringZ:aExtraDiquark: [0, 2]
  StringZ:rFactC: [0, 2]
  StringZ:rFactB: [0, 2]
  StringFlav:probStoUD: [0.001, 1]
  StringFlav:probQQtoQ: [0.001, 1]
  StringFlav:probSQtoQQ: [0.001, 1]
  StringFlav:probQQ1toQQ0: [0.001, 1]
  StringFlav:etaSup: [0.001, 1]
  StringFlav:etaPrimeSup: [0.001, 1]
  StringFlav:decupletSup: [0.001, 1]
  StringFlav:mesonUDvector: [0.001, 3]
  StringFlav:mesonSvector: [0.001, 3]
  StringFlav:mesonCvector: [0.001, 3]
  StringFlav:mesonBvector: [0.001, 3]
budget: 1000000
workers: 2
directory: runs/pythia_monash20
