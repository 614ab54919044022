# Maps a folder of scenes, and totals the farms in each licensed area. The inputs are simulated;
# for your own, put a folder and a file of polygons in place of the two names.
#
#   geoaqua run workflows/run_scene_folder.yaml
version: 1
output: ../runs/scene_folder
steps:
  - predict:
      inputs: simulated_coast
      model: farms
      min_area: 200
      format: [gpkg, shp]
  - zones:
      zones: simulated_leases
      name: leases
