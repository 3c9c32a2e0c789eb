# A closure test: find the offset of a spherical detector from its 32 x 32 images of Z decays.
simulator:
  class_path: advopt.problems.z_decays.ZDecays
  init_args:
    features: advopt.spherical_detector # x, y and z are its arguments, so they go to it, not to Pythia
observed:
  truth: {x: 0.0, "y": 0.0, z: 0.0}
  events: 65536
space: {x: [-1, 1], "y": [-1, 1], z: [-1, 1]}
budget: 16384
workers: 2
directory: runs/pythia_alignment
