name: nerve
about: >-
  The brachial plexus in 2D ultrasound of the neck. Many masks are empty, and some images recur.
  This description has been tested only on made-up files in this layout.
source: Montoya et al., "Ultrasound nerve segmentation", a Kaggle competition, 2016
licence: the competition's rules, which you accept when you download
modality: ultrasound
files:
  - image: 'train/{subject:d}_{number:d}.tif'
    label: 'train/{subject:d}_{number:d}_mask.tif'
skip: [test]  # unlabelled
labels: {255: nerve}
patient: '^(\d+)_'
