# The last stage of the shipped whitecap model, on every buoy. Its samples are large, since in
# small ones every pixel is near an edge, and in real frames most are not.
#   geoaqua train workflows/whitecap.yaml --model runs/buoys -o runs/whitecap
extends: whitecap_buoys.yaml
data:
  - whitecaps:
      pictures: ${GEOAQUA_DATA}/sea
      coasts: ${GEOAQUA_DATA}/coast/ports
schedule:
  steps: 4500
  batch_size: 3
  crop: 384
  seed: 2
  learning_rate: 0.001
  freeze_statistics: true
  checks: 2
