# A tune to ALEPH's hadronic Z decays. The file comes with Rivet 4; docs/data.md says how to get it.
simulator:
  class_path: advopt.problems.z_decays.ZDecays
  init_args:
    features: advopt.aleph_observables
observed:
  path: ALEPH_1996_I428072.yoda.gz
  tables:
    - {key: d01-x01-y01, observable: sphericity, normalization: area}
    - {key: d02-x01-y01, observable: aplanarity, normalization: area}
    - {key: d03-x01-y01, observable: 1 - thrust, normalization: area}
    - {key: d07-x01-y01, observable: C, normalization: area}
    - {key: d09-x01-y01, observable: x, normalization: event, density: true}
    - {key: d17-x01-y01, observable: ln(1/x), normalization: event, density: true}
    - {key: d18-x01-y01, observable: charged multiplicity, normalization: event, density: false}
    # Left out of the fit, to check it.
    - {key: d04-x01-y01, observable: thrust minor, normalization: area, weight: 0}
    - {key: d06-x01-y01, observable: heavy jet mass, normalization: area, weight: 0}
    - {key: d08-x01-y01, observable: oblateness, normalization: area, weight: 0}
    - {key: d10-x01-y01, observable: rapidity, normalization: event, density: true, weight: 0}
    - {key: d11-x01-y01, observable: pT in, normalization: event, density: true, weight: 0}
    - {key: d12-x01-y01, observable: pT out, normalization: event, density: true, weight: 0}
    - {key: d19-x01-y01, observable: charged multiplicity, normalization: mean, weight: 0}
space:
  TimeShower:alphaSvalue: [0.06, 0.25]
  TimeShower:pTmin: [0.1, 2]
  StringZ:aLund: [0, 2]
  StringZ:bLund: [0.2, 2]
  StringPT:sigma: [0, 1]
budget: 1000000
workers: 2
directory: runs/pythia_aleph
