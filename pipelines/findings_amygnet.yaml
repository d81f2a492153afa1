# AmygNet against each of its branches on real MRI, with the paper's dilations and narrow layers.
#     HIPPOCAMPUS=/data/Task04_Hippocampus rfseg study pipelines/findings_amygnet.yaml
output_dir: ../runs/findings_amygnet

bundles: [amygnet_normal, amygnet_dilated, amygnet]
datasets:
  - {dataset: hippocampus, dataset_dir: '${HIPPOCAMPUS}'}

settings:
  recipe: tuned
  network_def#widths: [8, 8, 8, 8, 8, 8, 8, 8, 8]
  network_def#head_widths: [32, 32]
  epochs: 1
  steps_per_epoch: 100
