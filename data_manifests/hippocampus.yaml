name: hippocampus
about: >-
  Task 4 of the Medical Segmentation Decathlon: 1 mm MRI crops around one hippocampus each, scanned and
  labelled at Vanderbilt University Medical Center. Cases 2k-1 and 2k look like the two sides of one person.
  That is inferred from the images, not documented; each such pair stays in one split.
source: >-
  Simpson et al., "A large annotated medical image dataset for the development and evaluation of segmentation
  algorithms", 2019
licence: CC BY-SA 4.0
modality: mri
files:
  - image: 'imagesTr/hippocampus_{number:d}.nii.gz'
    label: 'labelsTr/hippocampus_{number:d}.nii.gz'
skip: [imagesTs]  # unlabelled
labels: {1: anterior, 2: posterior}
patient: '_(\d+)$'
numbers_per_patient: 2
