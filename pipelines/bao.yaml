# Bao: AmygNet against each of its two branches alone, in seven folds.
#
# The paper's 14 scans are private. data_manifests/amygdala.yaml says what yours must hold.
#     AMYGDALA=/data/amygdala rfseg study pipelines/bao.yaml --slurm
output_dir: ../runs/bao

bundles: [amygnet_normal, amygnet_dilated, amygnet]
datasets:
  - {dataset: amygdala, dataset_dir: '${AMYGDALA}'}
folds: 7

settings:
  recipe: paper

# Set the account and the partition here, or in SBATCH_ACCOUNT and SBATCH_PARTITION.
slurm:
  time: 04:00:00  # a run that needs longer requeues itself
  gpus: 1
  cpus: 4
  memory: 32G
