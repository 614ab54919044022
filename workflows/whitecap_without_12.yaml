# The shipped model's recipe without the buoys of folds 1 and 2, on which it is then scored.
extends: whitecap.yaml
data:
  - whitecaps:
      pictures: ${GEOAQUA_DATA}/sea
      coasts: ${GEOAQUA_DATA}/coast/ports
      buoy_folds: [0, 3]
