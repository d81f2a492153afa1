# The first paper's experiment in small, for a laptop: narrow networks on synthetic shapes.
# The image is a third of the paper's side, so fields of 54 to 204 span the shapes as 160 to 610 do there.
#     rfseg study pipelines/loos_small.yaml
output_dir: ../runs/loos_small

bundles:
  - {bundle: unet_trf54, network_def#channels: [8, 16, 24, 32]}
  - {bundle: unet_trf100, network_def#channels: [8, 16, 24, 32]}
  - {bundle: unet_trf204, network_def#channels: [8, 16, 24, 32, 48]}
  - {bundle: attention_unet_trf54, network_def#channels: [8, 16, 24, 32], gate: study}
  - {bundle: attention_unet_trf204, network_def#channels: [8, 16, 24, 32, 48], gate: study}
datasets: [shapes_a, shapes_b_contour]

settings:
  recipe: paper
  count: 60
  image_size: 192
  epochs: 8
  learning_rate: 3e-3

slurm:
  time: 00:30:00
  gpus: 0
  cpus: 2
  memory: 4G
