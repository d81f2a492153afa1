# The fetal head at five fields, with and without attention gates, at a ninth of the paper's side.
#     HC18=/data/hc18 rfseg study pipelines/findings_head.yaml
output_dir: ../runs/findings_head

bundles:
  - bundle:
      - family/design_trf10.json
      - family/design_trf18.json
      - family/design_trf28.json
      - family/design_trf44.json
      - family/design_trf68.json
datasets:
  - {dataset: hc18_paper, dataset_dir: '${HC18}'}
seeds: [0, 1, 2]
vary:
  gate: [null, study]

settings:
  epochs: 4
  augment: false
