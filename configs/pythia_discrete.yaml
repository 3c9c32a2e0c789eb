# A closure test with discrete settings: the order at which the strong coupling runs, and whether the shower
# has matrix-element corrections, together with the coupling's value. The truth is Monash.
simulator:
  class_path: advopt.problems.z_decays.ZDecays
observed:
  truth:
    TimeShower:alphaSvalue: 0.1365
    TimeShower:alphaSorder: 1
    TimeShower:MEcorrections: true
  events: 32768
space:
  TimeShower:alphaSvalue: [0.06, 0.25]
  TimeShower:alphaSorder: {integer: [0, 1]} # at order 2, Pythia hangs when the coupling is as large as 0.18
  TimeShower:MEcorrections: {choice: [false, true]}
method: advopt.NES
budget: 65536
workers: 2
directory: runs/pythia_discrete
