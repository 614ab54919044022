# The last stage of the shipped whitecap model, on every buoy. Its samples are large, since in
# small ones every pixel is near an edge, and in real frames most are not.
#   geoaqua train workflows/whitecap.yaml --model runs/without_12 -o runs/whitecap
extends: whitecap_buoys.yaml
data:
  - whitecaps:
      pictures: ${GEOAQUA_DATA}/sea
      coasts: ${GEOAQUA_DATA}/coast/ports
schedule:
  steps: 3700
  batch_size: 4
  crop: 320
  seed: 3
  learning_rate: 0.0015
  freeze_statistics: true
  checks: 1
