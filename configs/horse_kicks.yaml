# Deaths by horse kick in the Prussian army. docs/data.md says where to get the file.
simulator: advopt.problems.counts.poisson
observed:
  path: VonBort.csv
  columns: [deaths]
space:
  rate: {low: 0.05, high: 10, log: true}
budget: 10000
directory: runs/horse_kicks
