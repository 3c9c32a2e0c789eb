# A frequency table: boys in 6,115 Saxon families of twelve. docs/data.md says where to get the file.
simulator: advopt.problems.counts.boys
observed:
  path: Saxony.csv
  columns: [nMales]
  counts: Freq
space:
  p: [0.3, 0.7]
  correlation: [0.0001, 0.2]
budget: 100000
directory: runs/saxony
