name: lungs
about: >-
  Lungs in chest radiographs. Montgomery's left and right masks are joined into one label; Shenzhen's masks
  come separately, and not every image has one. This description has been tested only on made-up files in this layout.
source: The Montgomery County and Shenzhen chest X-ray sets, from the US National Library of Medicine
licence: the terms of each set's publisher, and of the makers of the Shenzhen masks; confirm them where you download
modality: other
files:
  - image: 'CXR_png/{scan}.png'
    label: ['ManualMask/leftMask/{scan}.png', 'ManualMask/rightMask/{scan}.png']
  - image: 'CHNCXR_{number:d}_{finding:d}.png'
    label: 'CHNCXR_{number:d}_{finding:d}_mask.png'
  - image: 'CHNCXR_{number:d}_{finding:d}.png'
    label: '*mask*/CHNCXR_{number:d}_{finding:d}.png'
labels: {255: lungs}
patient: '^(.+)_\d+$'  # MCUCXR_0001 or CHNCXR_0001; the last digit is the finding
