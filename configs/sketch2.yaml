# The task of the paper's ablation: 2 x + y if x > y, and otherwise 2 / y - x.
sketch:
  program: advopt.problems.sketches.two_inputs
  inputs: [[5.8, 2.5], [5.0, 6.2], [7.4, 6.1], [5.5, 9.4]]
  outputs: [14.1, -4.677419, 20.9, -5.287234]
evaluations: 20000
