# The shipped whitecap model, continued on photos from every buoy.
#   geoaqua train workflows/whitecap.yaml --model runs/whitecap-start -o runs/whitecap
model: {name: whitecap}
half: true
data:
  - whitecaps:
      pictures: ${GEOAQUA_DATA}/sea
      coasts: ${GEOAQUA_DATA}/coast/ports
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
