# The farms of Sansha Bay and Luoyuan Bay in 2018 and 2021, and what changed: the maps of
# "Extraction of Offshore Aquaculture Areas from Medium-Resolution Remote Sensing Images Based on
# Deep Learning", made with this project's model. It reads Sentinel-2 from Earth Search.
#
#   geoaqua run workflows/run_sansha_bay.yaml --dry-run --online
#   geoaqua run workflows/run_sansha_bay.yaml
version: 1
output: ../runs/sansha_bay
steps:
  - predict:
      inputs: [sansha_2018, sansha_2021]
      model: farms
      min_area: 500
  - change:
      before: sansha_2018.gpkg
      after: sansha_2021.gpkg
