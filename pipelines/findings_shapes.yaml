# Filled against contour shapes, at a ninth of the paper's side: fields of 10 to 66 stand for 90 to 594.
# The networks come from:
#     rfseg design --family 10,16,25,40,66 --parameters 30000 --image_size 64 -o pipelines/family
output_dir: ../runs/findings_shapes

bundles:
  - bundle:
      - family/design_trf10.json
      - family/design_trf16.json
      - family/design_trf25.json
      - family/design_trf40.json
      - family/design_trf66.json
datasets: [shapes_a, shapes_a_large, shapes_a_contour, shapes_a_large_contour]
seeds: [0, 1, 2]

settings:
  count: 200
  epochs: 6
  augment: false
