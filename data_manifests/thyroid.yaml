name: thyroid
about: >-
  The thyroid in 3D ultrasound, a multi-frame DICOM file for each record. The files do not say whether two
  records are of one person; set `patient` if you know. This description has been tested only on made-up files in this layout.
source: >-
  Wunderling, Golla, Poudel et al., "Comparison of thyroid segmentation techniques for 3D ultrasound",
  Proceedings of SPIE Medical Imaging, 2017
licence: the terms of the set's publisher; confirm them where you download
modality: ultrasound
files:
  - image: 'data/{record}.dcm'
    label: 'groundtruth/{record}.dcm'
labels: {1: thyroid}
patient: file
