# The first task of "Discrete Natural Evolution Strategies": 4.2 x above some limit, and 2.1 x below it.
sketch:
  program: advopt.problems.sketches.piecewise
  inputs: [1.0, 2.0, 4.0, 5.0]
  outputs: [2.1, 4.2, 16.8, 21.0]
evaluations: 20000
