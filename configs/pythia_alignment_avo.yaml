# The paper's third experiment: a detector's offset, by adversarial variational optimization.
simulator:
  class_path: advopt.problems.z_decays.ZDecays
  init_args:
    features: advopt.spherical_detector
observed:
  truth: {x: 0.0, "y": 0.0, z: 0.0}
  events: 65536
space: {x: [-1, 1], "y": [-1, 1], z: [-1, 1]}
budget: 65536
method:
  class_path: advopt.AVO
  init_args:
    start: {x: 0.75, "y": 0.75, z: 0.75}
    family:
      class_path: advopt.Neural
      init_args: {capacity: dropout} # or l2; full is the Jensen-Shannon baseline
workers: 2
directory: runs/pythia_alignment_avo
