# A closure test: recover Monash's eleven flavour parameters.
simulator:
  class_path: advopt.problems.z_decays.ZDecays
observed: # pseudo-data; for real data, give a path
  truth:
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
  events: 262144
space:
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
budget: 262144
workers: 2
directory: runs/pythia_flavour
