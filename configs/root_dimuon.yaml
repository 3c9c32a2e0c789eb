# The Z peak in a ROOT tree. It needs the root extra; docs/data.md says where to get the file.
simulator: advopt.problems.dimuon.dimuon_mass
observed:
  path: uproot-Zmumu.root
  key: events
  columns: [M]
  where: Type == "GG" and Q1 != Q2 and 80 < M < 100 # the other types repeat the same collisions
space:
  peak: [85, 95]
  resolution: [0.1, 5]
  background: [0, 0.5]
budget: 30000
directory: runs/root_dimuon
