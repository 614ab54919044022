# The second stage of the shipped whitecap model, on the photos of half of the buoys.
#   geoaqua train workflows/whitecap_buoys.yaml --model runs/start -o runs/buoys
model: {name: whitecap}
half: true
data:
  - whitecaps:
      pictures: ${GEOAQUA_DATA}/sea
      coasts: ${GEOAQUA_DATA}/coast/ports
      buoy_folds: [0, 3]
loss: {dice: 0.5}
schedule:
  steps: 9000
  batch_size: 8
  crop: 192
  seed: 1
  optimizer: muon
  learning_rate: 0.004
  weight_decay: 0.03
  averaging: 0.998
  precision: bfloat16
  freeze_statistics: false
  keep: last
  checks: 4
