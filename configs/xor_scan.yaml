# For `advopt scan`: how three divergences depend on the angle.
simulator: advopt.problems.toys.xor
observed:
  truth: {angle: 0.0}
space:
  angle: [-0.19635, 1.5708]
points: 19
budget: 76000
families:
  Jensen-Shannon: {class_path: advopt.BoostedTrees, init_args: {capacity: full}}
  trees: {class_path: advopt.BoostedTrees, init_args: {capacity: log}}
  network: {class_path: advopt.Neural, init_args: {capacity: l2}}
directory: runs/xor_scan
