# Whitecap coverage and sea state along a ship's track, against its anemometer. The cruise is
# simulated; its video, camera and track are named in data_catalog.yaml.
#
#   geoaqua run workflows/run_ship_cruise.yaml
version: 1
output: ../runs/ship_cruise
steps:
  - frames:
      inputs: simulated_cruise
      wind: simulated_anemometer
      average: 20min
