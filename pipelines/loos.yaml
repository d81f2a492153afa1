# Loos, Pardasani and Awasthi (2024): ten U-Nets on 14 data sets, and ten Attention U-Nets on the six medical ones.
#
# Download the medical sets that data_manifests/ describes, and put each folder in its variable below:
#     export HC18=/data/hc18 JNU_IFM=...
#     rfseg study pipelines/loos.yaml --slurm
# The shapes need no download:
#     rfseg study pipelines/loos.yaml --only 'shapes_*'
output_dir: ../runs/loos

bundles:
  - bundle: [unet_trf54, unet_trf100, unet_trf146, unet_trf204, unet_trf230,
             unet_trf298, unet_trf360, unet_trf412, unet_trf486, unet_trf570]
  - bundle: [attention_unet_trf54, attention_unet_trf100, attention_unet_trf146, attention_unet_trf204,
             attention_unet_trf230, attention_unet_trf298, attention_unet_trf360, attention_unet_trf412,
             attention_unet_trf486, attention_unet_trf570]
    gate: study  # the gate behind the paper's Appendix A
    datasets: [hc18_paper, jnu_ifm, kidneys, lungs, nerve, thyroid]

# The paper augments "some of the smaller datasets" without naming them, so none is augmented here.
# To augment one, add `augment: true` to it.
datasets:
  - shapes_a
  - shapes_a_large
  - shapes_a_contour
  - shapes_a_large_contour
  - shapes_b
  - shapes_b_large
  - shapes_b_contour
  - shapes_b_large_contour
  - {dataset: hc18_paper, dataset_dir: '${HC18}'}
  # The files do not say whose each video is: give a CSV of videos and patients, or the word `folder`.
  - {dataset: jnu_ifm, dataset_dir: '${JNU_IFM}', patient: '${JNU_IFM_PATIENTS}'}
  - {dataset: kidneys, dataset_dir: '${KIDNEYS}'}
  - {dataset: lungs, dataset_dir: '${LUNGS}'}
  - {dataset: nerve, dataset_dir: '${NERVE}'}
  - {dataset: thyroid, dataset_dir: '${THYROID}'}

settings:
  recipe: paper

# Set the account and the partition here, or in SBATCH_ACCOUNT and SBATCH_PARTITION.
slurm:
  time: 04:00:00  # a run that needs longer requeues itself
  gpus: 1
  cpus: 4
  memory: 32G
  concurrent: 16
