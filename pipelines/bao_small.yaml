# The second paper's experiment in small, for a laptop: narrow networks on synthetic nuclei, in three folds.
#     rfseg study pipelines/bao_small.yaml
output_dir: ../runs/bao_small

bundles: [amygnet_normal, amygnet_dilated, amygnet]
datasets: [nuclei]
folds: 3

settings:
  recipe: tuned
  network_def#widths: [8, 8, 8, 8, 8, 12, 12, 12, 12]
  count: 12
  image_size: 32
  batch_size: 1
  patches_per_image: 1
  epochs: 15
  learning_rate: 1e-2

slurm:
  time: 00:30:00
  gpus: 0
  cpus: 2
  memory: 4G
