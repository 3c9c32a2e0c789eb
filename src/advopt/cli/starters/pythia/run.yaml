# Run with: advopt calibrate --config run.yaml
# It needs advopt's pythia extra. A config imports the code that it names, so run only configs that you trust.

simulator:
  class_path: advopt.Pythia
  init_args:
    card: process.cmnd
    features: observables.features # in observables.py; or advopt.tune_observables, or advopt.particle_lists

observed: # pseudo-data from Pythia itself, to check that the fit finds this value
  truth:
    TimeShower:alphaSvalue: 0.1365
  events: 8000
  # For real data, replace `truth` and `events` with a file that has the same columns:
  # path: data.root
  # columns: [charged multiplicity, sum of ln p, sum of p squared]

space: # by Pythia's own names
  TimeShower:alphaSvalue: [0.06, 0.25]

budget: 8000 # simulated events, for everything; raise it and repeat the command to continue
seed: 0
workers: 1 # processes that simulate
directory: runs/first # open report.html there; `advopt report runs/first --card tune.cmnd` exports the fit
