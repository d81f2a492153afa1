name: jnu_ifm
about: >-
  Pubic symphysis and fetal head in frames of intrapartum ultrasound videos; the second fetal head set of
  Loos et al. This description has been tested only on made-up files in this layout.
source: Lu, Zhou, Zhi et al., "The JNU-IFM dataset for segmenting pubic symphysis-fetal head", Data in Brief 41, 2022
licence: CC BY 4.0 as far as we know; confirm it on the set's figshare record
modality: ultrasound
files:
  - image: '{video}/image/{video}_{frame}.png'
    label: '{video}/mask/{video}_{frame}_mask.png'
skip: [mask_enhance]  # coloured copies of the masks
labels: {7: symphysis, 8: head}
ask_patient: >-
  One woman may have several videos, and the files do not say which. Set 'patient' to a CSV with the columns
  video and patient, or to 'folder' to declare each video a patient.
