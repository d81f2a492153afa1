name: kidneys
about: >-
  Kidneys in T2-weighted MRI volumes of healthy people (Healthy_Control/) and of people with chronic kidney
  disease (CKD/), some scanned several times. This description has been tested only on made-up files in this layout.
source: Daniel, Buchanan, Allcock et al., "T2-weighted kidney MRI segmentation", 2021
licence: CC BY 4.0 as far as we know; confirm it on the set's Zenodo record
modality: mri
files:
  - image: '{group}_{number:d}_T2W.nii.gz'
    label: '{group}_{number:d}_T2W_mask.nii.gz'
  - image: '{group}_{number:d}_T2W_{repeat:d}.nii.gz'
    label: '{group}_{number:d}_T2W_{repeat:d}_mask.nii.gz'
labels: {1: kidneys}
patient: '^(.+_\d+)_T2W'  # HC_01 or CKD_01, with its repeats
