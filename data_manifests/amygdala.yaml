name: amygdala
about: >-
  The classes of the AmygNet paper, for your own T1 scans of the whole brain; the paper's 14 scans are
  private. Skull-strip, bias-correct and align the scans first, as the paper did. The folder may have any
  layout that rfseg recognises, or a manifest.csv. Cross-validate 14 subjects with `fold` from 0 to 6.
source: >-
  Bao, "Investigations of the influences of a CNN's receptive field on segmentation of subnuclei of bilateral
  amygdalae" (the classes only)
licence: that of your own scans
modality: mri
labels:
  1: left lateral
  2: left basal
  3: left centromedial
  4: left cortico-superficial
  5: right lateral
  6: right basal
  7: right centromedial
  8: right cortico-superficial
  9: left remainder
  10: right remainder
pairs: [[1, 5], [2, 6], [3, 7], [4, 8], [9, 10]]
unscored: [9, 10]
