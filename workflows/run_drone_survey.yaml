# Whitecap polygons and a grid of sea state on a drone's orthomosaics, which here are simulated.
# For the photos themselves, use a `frames` step with `mosaic: all`.
#
#   geoaqua run workflows/run_drone_survey.yaml
version: 1
output: ../runs/drone_survey
steps:
  - predict:
      inputs: simulated_flights
      model: [whitecap, seastate]
      min_area: 0.05
