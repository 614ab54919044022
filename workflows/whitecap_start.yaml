# The first stage of the shipped whitecap model. It sees no buoy photo, so that the models which
# are scored on folds of buoys can all start from it. docs/whitecap-model.md gives the stages.
#   geoaqua train workflows/whitecap_start.yaml -o runs/start
model:
  name: whitecap
  description: Whitecaps, and what is not sea, in colour or grey frames from ships, buoys and drones.
  architecture: foam_unet
  options: {glint: 4}
  bands: [red, green, blue]
  classes:
    - {value: 0, name: sea}
    - {value: 1, name: whitecap, color_hint: FF2D95}
    - {value: 2, name: sky, color_hint: 4DE3FF}
    - {value: 3, name: obstacle, color_hint: B48CFF}
    - {value: 4, name: glint, color_hint: FFD21F}
    - {value: 5, name: droplet, color_hint: 8CFF66}
  not_sea: [sky, obstacle, glint, droplet]
  feed: whole
  resolution: 0.1
  coarsest_gsd: 0.5
  stride: 448
  license: MIT
data:
  - whitecaps: {pictures: "${GEOAQUA_DATA}/sea", buoy_folds: []}
loss: {dice: 0.5}
schedule:
  steps: 5000
  batch_size: 8
  crop: 160
  optimizer: muon
  learning_rate: 0.006
  weight_decay: 0.03
  precision: bfloat16
  checks: 3
