# A closure test that needs no extras: recover the rotation of two normal clouds.
simulator: advopt.problems.toys.xor
observed:
  truth: {angle: 0.0}
  events: 65536
space:
  angle: [-0.19635, 1.5708]
budget: 16384
directory: runs/xor
