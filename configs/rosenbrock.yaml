# advopt minimize --config configs/rosenbrock.yaml
loss:
  class_path: advopt.problems.functions.Rosenbrock
  init_args: {dimension: 4}
space: {x0: [-5, 5], x1: [-5, 5], x2: [-5, 5], x3: {integer: [-5, 5]}}
evaluations: 10000
target: 1.0e-8
