# The Z peak in CMS open data. docs/data.md says where to get the file.
simulator: advopt.problems.dimuon.dimuon_mass
observed:
  path: Zmumu_Run2011A_masses.csv
  columns: [M]
  where: 80 < M < 100
space:
  peak: [85, 95]
  resolution: [0.1, 5]
  background: [0, 0.5]
budget: 100000
directory: runs/cms_dimuon
