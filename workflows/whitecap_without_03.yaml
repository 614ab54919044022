# The shipped model's recipe without the buoys of folds 0 and 3, on which it is then scored.
extends: whitecap.yaml
data:
  - whitecaps:
      pictures: ${GEOAQUA_DATA}/sea
      coasts: ${GEOAQUA_DATA}/coast/ports
      buoy_folds: [1, 2]
