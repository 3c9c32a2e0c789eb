# A closure test on lists of particles, with no hand-made observables. See docs/particles.md.
simulator:
  class_path: advopt.problems.z_decays.ZDecays
  init_args:
    features: advopt.particle_lists
observed:
  truth:
    TimeShower:alphaSvalue: 0.1365
  events: 16384
space:
  TimeShower:alphaSvalue: [0.06, 0.25]
budget: 32768
workers: 2
directory: runs/pythia_particles
