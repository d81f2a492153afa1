name: hc18_paper
about: >-
  The 500 images of HC18 that Loos et al. used, in their split of 350, 74 and 76. Head size grows with the
  number, so the test heads are larger than the training heads.
source: >-
  van den Heuvel, de Bruijn, de Korte and van Ginneken, "Automated measurement of fetal head circumference
  using 2D ultrasound images", PLoS ONE 13(8), 2018; DOI 10.5281/zenodo.1322001
licence: CC BY 4.0
modality: ultrasound
files:
  - image: '{exam}HC.png'
    label: '{exam}HC_Annotation.png'
skip: [test_set]  # the challenge's test images have no outlines
spacing_table:
  file: training_set_pixel_size_and_HC.csv
  name_column: filename
  spacing_column: pixel size(mm)
labels: {255: head}
fill_outlines: true
patient: '^(\d+)_'  # 010_HC and 010_2HC are one examination
split:
  train: [0, 279]
  val: [280, 344]
  test: [345, 404]
