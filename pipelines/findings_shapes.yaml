# Filled against contour shapes, at a ninth of the paper's side: fields of 10 to 68 stand for 90 to 612.
# The networks come from:
#     rfseg design --family 10,18,28,44,68 --parameters 30000 --image_size 64 -o pipelines/family
output_dir: ../runs/findings_shapes

bundles:
  - bundle:
      - family/design_trf10.json
      - family/design_trf18.json
      - family/design_trf28.json
      - family/design_trf44.json
      - family/design_trf68.json
datasets: [shapes_a, shapes_a_contour, shapes_a_large_contour]
seeds: [0, 1, 2]

settings:
  count: 200
  epochs: 6
  augment: false
