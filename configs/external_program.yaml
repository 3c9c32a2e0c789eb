# A closure test with an external program, which reads a card and writes a CSV file.
simulator:
  class_path: advopt.Program
  init_args:
    command: [python3, configs/external/decays.py, card.ini, "{n}", "{seed}", "{output}"]
    inputs: {card.ini: configs/external/card.ini}
    output: {path: times.csv, columns: [time]}
    timeout: 60
observed:
  truth: {lifetime: 1.5, smearing: 0.3}
  events: 20000
space:
  lifetime: [0.2, 5]
  smearing: [0.05, 1]
budget: 10000
workers: 2
directory: runs/external_program
