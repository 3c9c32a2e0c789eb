# Run with: advopt calibrate --config run.yaml
# A config imports the code that it names, so run only configs that you trust.

simulator: simulator.simulate # the function simulate in simulator.py, in the working directory

observed:
  path: data.csv # example data, made with mu = 0.5 and sigma = 1.5; also .tsv, .npy, .parquet, .h5 or .root
  columns: [x]
  # where: -5 < x < 5 # use only some rows; the simulator must then make the same cut
  # weights: w # a column of event weights
  # counts: n # or, in a frequency table, how often each row occurred

space: # also {integer: [1, 9]} and {choice: [a, b]}
  mu: [-2, 2]
  sigma: {low: 0.1, high: 5, log: true}

budget: 20000 # simulated events, for everything; raise it and repeat the command to continue
seed: 0
workers: 1 # processes that simulate
directory: runs/first # open report.html there afterwards
