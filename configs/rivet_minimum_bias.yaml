# Multiparton interactions against ATLAS's minimum-bias events at two energies. Run `make rivet` first.
# All tables are for pT > 0.5 GeV. The ranges leave out the tails that a small call does not fill.
channels:
  - name: 900 GeV
    processes:
      - source:
          class_path: advopt.Rivet
          init_args:
            generator:
              class_path: advopt.Pythia
              init_args:
                settings:
                  <<: &process
                    SoftQCD:inelastic: on
                    ParticleDecays:limitTau0: on # particles that fly 10 mm are stable, as for ATLAS
                  Beams:eCM: 900
            analyses: [ATLAS_2010_I882098]
    observed:
      path: &data .rivet/share/Rivet/ATLAS_2010_I882098.yoda.gz
      theory: 0.05
      tables:
        - {key: d06-x01-y01} # pseudorapidity, in events with at least 6 charged particles
        - {key: d13-x01-y01, range: [0, 4]} # pT
        - {key: d20-x01-y01, range: [0, 30]} # multiplicity
        - {key: d22-x01-y01, range: [0, 25]} # the mean pT against the multiplicity, in all events
  - name: 7 TeV
    processes:
      - source:
          class_path: advopt.Rivet
          init_args:
            generator:
              class_path: advopt.Pythia
              init_args:
                settings:
                  <<: *process
                  Beams:eCM: 7000
            analyses: [ATLAS_2010_I882098]
    observed:
      path: *data
      theory: 0.05
      tables:
        - {key: d07-x01-y01}
        - {key: d14-x01-y01, range: [0, 6]}
        - {key: d21-x01-y01, range: [0, 70]}
        - {key: d23-x01-y01, range: [0, 60]}
space:
  MultipartonInteractions:pT0Ref: [1.8, 2.8]
  MultipartonInteractions:ecmPow: [0.12, 0.3]
  ColourReconnection:range: [0.5, 5]
budget: 50000
calls: 50 # Pythia takes seconds to start each
workers: 2
directory: runs/rivet_minimum_bias
