# Twelve shower, fragmentation and flavour parameters against four analyses. Run `make rivet` first.
simulator:
  class_path: advopt.Rivet
  init_args:
    generator: {class_path: advopt.problems.z_decays.ZDecays}
    analyses: [ALEPH_1996_I428072, PDG_HADRON_MULTIPLICITIES, SLD_2004_I630327, ALEPH_2001_I558327]
observed:
  path: .rivet/share/Rivet/ALEPH_1996_I428072.yoda.gz
  theory: 0.05
  tables:
    - {key: d01-x01-y01} # sphericity
    - {key: d02-x01-y01} # aplanarity
    - {key: d03-x01-y01} # 1 - thrust
    - {key: d04-x01-y01} # thrust minor
    - {key: d05-x01-y01} # the two-jet resolution
    - {key: d06-x01-y01} # heavy jet mass
    - {key: d07-x01-y01} # C
    - {key: d08-x01-y01} # oblateness
    - {key: d09-x01-y01} # x
    - {key: d10-x01-y01} # rapidity
    - {key: d11-x01-y01} # pT in
    - {key: d12-x01-y01} # pT out
    - {key: d17-x01-y01} # ln(1/x)
    - {key: d18-x01-y01} # charged multiplicity
    - {key: d19-x01-y01} # its mean
    - {key: d25-x01-y01} # spectra: pi+
    - {key: d26-x01-y01} # K+
    - {key: d27-x01-y01} # p
    - {key: d28-x01-y01} # photons
    - {key: d29-x01-y01} # pi0
    - {key: d30-x01-y01} # eta
    - {key: d31-x01-y01} # eta'
    - {key: d32-x01-y01} # K0
    - {key: d33-x01-y01} # Lambda
    - {key: d34-x01-y01} # Xi-
    - {key: d35-x01-y01} # Sigma(1385)
    - {key: d36-x01-y01} # Xi(1530)
    - {key: d37-x01-y01} # rho
    - {key: d38-x01-y01} # omega
    - {key: d39-x01-y01} # K*0
    - {key: d40-x01-y01} # phi
    - {key: d43-x01-y01} # K*+
    - {key: d01-x01-y03, path: &pdg .rivet/share/Rivet/PDG_HADRON_MULTIPLICITIES.yoda.gz} # rates: pi+
    - {key: d02-x01-y03, path: *pdg} # pi0
    - {key: d03-x01-y03, path: *pdg} # K+
    - {key: d04-x01-y03, path: *pdg} # K0
    - {key: d05-x01-y03, path: *pdg} # eta
    - {key: d06-x01-y03, path: *pdg} # eta'
    - {key: d15-x01-y03, path: *pdg} # rho0
    - {key: d16-x01-y01, path: *pdg} # rho+
    - {key: d17-x01-y02, path: *pdg} # omega
    - {key: d18-x01-y03, path: *pdg} # K*+
    - {key: d19-x01-y03, path: *pdg} # K*0
    - {key: d20-x01-y03, path: *pdg} # phi
    - {key: d38-x01-y03, path: *pdg} # p
    - {key: d39-x01-y03, path: *pdg} # Lambda
    - {key: d44-x01-y03, path: *pdg} # Xi-
    - {key: d45-x01-y02, path: *pdg} # Delta++
    - {key: d48-x01-y03, path: *pdg} # Sigma(1385)
    - {key: d01-x01-y01, path: &sld .rivet/share/Rivet/SLD_2004_I630327.yoda.gz} # spectra: charged particles
    - {key: d02-x01-y02, path: *sld} # pi+
    - {key: d03-x01-y02, path: *sld} # K+
    - {key: d04-x01-y02, path: *sld} # p
    - {key: d01-x01-y01, path: .rivet/share/Rivet/ALEPH_2001_I558327.yoda.gz} # x of B hadrons
space:
  TimeShower:alphaSvalue: [0.11, 0.16]
  TimeShower:pTmin: [0.4, 1.5]
  StringZ:aLund: [0.2, 1.8]
  StringZ:bLund: [0.4, 2]
  StringZ:aExtraDiquark: [0, 2]
  StringZ:rFactB: [0.5, 1.3]
  StringPT:sigma: [0.2, 0.5]
  StringFlav:probStoUD: [0.1, 0.35]
  StringFlav:probQQtoQ: [0.04, 0.15]
  StringFlav:mesonUDvector: [0.2, 1]
  StringFlav:mesonSvector: [0.2, 1]
  StringFlav:etaSup: [0.2, 1]
budget: 300000
workers: 2
directory: runs/rivet_lep
