# The third stage, after whitecap_buoys.yaml, to be scored on folds 1 and 2.
extends: whitecap.yaml
data:
  - whitecaps:
      pictures: ${GEOAQUA_DATA}/sea
      coasts: ${GEOAQUA_DATA}/coast/ports
      buoy_folds: [0, 3]
schedule: {steps: 2000, seed: 2}
