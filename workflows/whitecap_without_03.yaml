# The third stage, after whitecap_other_buoys.yaml, to be scored on folds 0 and 3.
extends: whitecap.yaml
data:
  - whitecaps:
      pictures: ${GEOAQUA_DATA}/sea
      coasts: ${GEOAQUA_DATA}/coast/ports
      buoy_folds: [1, 2]
schedule: {steps: 2500, seed: 2}
