# Five parameters against ALEPH's event shapes and spectra, through Rivet. Run `make rivet` first.
simulator:
  class_path: advopt.Rivet
  init_args:
    generator: {class_path: advopt.problems.z_decays.ZDecays}
    analyses: [ALEPH_1996_I428072]
observed:
  path: .rivet/share/Rivet/ALEPH_1996_I428072.yoda.gz
  theory: 0.05
  tables:
    - {key: d01-x01-y01} # sphericity
    - {key: d02-x01-y01} # aplanarity
    - {key: d03-x01-y01} # 1 - thrust
    - {key: d04-x01-y01} # thrust minor
    - {key: d05-x01-y01} # the two-jet resolution
    - {key: d06-x01-y01} # heavy jet mass
    - {key: d07-x01-y01} # C
    - {key: d08-x01-y01} # oblateness
    - {key: d09-x01-y01} # x
    - {key: d10-x01-y01} # rapidity
    - {key: d11-x01-y01} # pT in
    - {key: d12-x01-y01} # pT out
    - {key: d17-x01-y01} # ln(1/x)
    - {key: d18-x01-y01} # charged multiplicity
space:
  TimeShower:alphaSvalue: [0.11, 0.16]
  TimeShower:pTmin: [0.4, 1.5]
  StringZ:aLund: [0.2, 1.8]
  StringZ:bLund: [0.4, 2]
  StringPT:sigma: [0.2, 0.5]
budget: 500000
workers: 2
directory: runs/rivet_aleph
