# Names for the inputs of the workflows in workflows/. Paths start from this file's folder.
# docs/workflows.md lists the keys.
version: 1

# Folders of simulated inputs, each made when a workflow first asks for a file in it.
generated:
  runs/inputs/coast: coast
  runs/inputs/cruise: cruise
  runs/inputs/drone: drone

scenes:
  sansha_2018: &sansha
    description: Sansha Bay and Luoyuan Bay on the day of the paper's training image.
    catalog: earth-search
    collection: sentinel-2-l2a
    aoi: 119.567,26.167,120.15,26.8
    dates: 2018-02-13
    source: Copernicus Sentinel-2 L2A, through Element 84's Earth Search
    licence: Copernicus Sentinel data terms
  sansha_2021:
    <<: *sansha
    description: The same bays, as the cloud-free median of the paper's three months.
    dates: 2021-01/2021-03

  simulated_coast:
    path: runs/inputs/coast/scenes
    source: &simulated simulated by geoaqua
    licence: MIT
  simulated_flights:
    description: Two orthomosaics of a breaking sea at 10 cm.
    path: runs/inputs/drone/*.tif
    source: *simulated
    licence: MIT

footage:
  simulated_cruise:
    description: A two-hour time lapse from a ship, in a rising wind.
    path: runs/inputs/cruise/*.mp4
    camera: simulated_bow_camera
    track: runs/inputs/cruise/simulated_track.csv
    source: *simulated
    licence: MIT

cameras:
  simulated_bow_camera:
    path: runs/inputs/cruise/simulated_camera.yaml
    source: *simulated
    licence: MIT

files:
  simulated_anemometer:
    path: runs/inputs/cruise/simulated_wind.csv
    source: *simulated
    licence: MIT
  simulated_leases:
    path: runs/inputs/coast/leases.geojson
    source: *simulated
    licence: MIT

labels:
  simulated_true_farms:
    images: runs/inputs/coast/scenes
    labels: runs/inputs/coast/labels
    coverage: whole
    source: *simulated
    licence: MIT

models:
  farms:
    description: The model that the workflows map farms with. Put your own model's folder here.
    path: aquaculture
    source: shipped with geoaqua
    licence: MIT
