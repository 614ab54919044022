# The second stage on the other half of the buoys, to score folds 0 and 3 with.
extends: whitecap_buoys.yaml
data:
  - whitecaps:
      pictures: ${GEOAQUA_DATA}/sea
      coasts: ${GEOAQUA_DATA}/coast/ports
      buoy_folds: [1, 2]
schedule: {steps: 3000}
