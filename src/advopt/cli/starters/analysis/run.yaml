# Run with: advopt calibrate --config run.yaml
# Then check bias and coverage with: advopt toys --config run.yaml
# A config imports the code that it names, so run only configs that you trust.

channels:
  - name: search
    observed: {path: search.csv} # example data, made with mu = 1, mass = 125, norm = 1 and scale = 1
    where: 100 < m < 160 # cuts the data and all processes alike
    processes:
      - name: signal
        source: model.signal # the function signal in model.py, in the working directory
        params: [mass] # what it reads; only these cost simulation
        rate: [50, mu] # 50 times mu events before cuts; or a number, or a function's import path
        transform: model.scaled
      - name: background
        source: {path: background.csv} # stored events cost no budget
        rate: [1000, norm]
        transform: model.scaled
  - name: control # a region with no signal, which pins down the background
    observed: {path: control.csv}
    processes:
      - name: background
        source: {path: control_background.csv}
        rate: [2000, norm]

space:
  mu: [0, 4] # the signal strength
  mass: [120, 130]
  norm: [0.8, 1.2]
  scale: # the energy scale, known to 1%
    low: 0.95
    high: 1.05
    prior: {class_path: torch.distributions.Normal, init_args: {loc: 1, scale: 0.01}}

limit: mu # also print its upper limit and significance
budget: 3000 # simulated events; raise it and repeat the command to continue
seed: 0
workers: 1 # processes that simulate
directory: runs/first # open report.html there afterwards
