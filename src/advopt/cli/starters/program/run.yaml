# Run with: advopt calibrate --config run.yaml
# A config runs the code that it names, so run only configs that you trust.

simulator:
  class_path: advopt.Program
  init_args:
    # Each call runs in a new folder, with no shell. {mu} stands for that parameter's value, {n} for the number
    # of events, {seed} for the random seed and {output} for the file to write.
    command: [python3, generate.py, "{mu}", "{sigma}", "{n}", "{seed}", "{output}"]
    output: {path: events.csv, columns: [x]} # read as the observed data are
    # inputs: {settings.txt: template.txt} # files to write first, with the same placeholders
    timeout: 60 # seconds per call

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
