# Run with: advopt calibrate --config run.yaml
# It needs advopt's pythia extra, and Rivet 4: run `make rivet` in advopt's checkout, or put your own on PATH.

simulator:
  class_path: advopt.Rivet
  init_args:
    analyses: [ALEPH_1996_I428072] # any of `rivet --list-analyses`
    generator: # or an advopt.Program that writes HepMC to {output}
      class_path: advopt.Pythia
      init_args:
        card: process.cmnd

observed: # the ALEPH Collaboration's measurements, Phys. Rept. 294 (1998) 1, which come with Rivet
  path: REFERENCE
  theory: 0.05 # the share of each value that the generator is not expected to match
  tables: # each is compared with Rivet's histogram of the same path; one from another file has its own `path`
    - {key: d03-x01-y01} # 1 - thrust
    - {key: d07-x01-y01} # C
    - {key: d09-x01-y01} # scaled momentum
    - {key: d19-x01-y01, weight: 2} # mean charged multiplicity
    - {key: d01-x01-y01, weight: 0} # sphericity: shown, but not fitted

space: # by Pythia's own names
  TimeShower:alphaSvalue: [0.11, 0.16]
  StringZ:aLund: [0.2, 1.5]

budget: 40000 # simulated events, for everything; raise it and repeat the command to continue
calls: 60 # at most this many starts of the generator and of Rivet
seed: 0
workers: 1 # processes that simulate
directory: runs/first # open report.html there; `advopt report runs/first --card tune.cmnd` exports the fit
