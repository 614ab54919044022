# The shipped sea-state model. It takes about a minute on one CPU core.
#   geoaqua train workflows/seastate.yaml -o runs/seastate
version: 1
half: true
model:
  name: seastate
  description: Beaufort force from the texture of the sea in a camera's picture.
  architecture: wave_texture
  options: {encoder_name: mobilenetv3_small_100.lamb_in1k, stages: 5}
  window: 96
  crop: [0.415, 0.415] # 112 of a buoy view's 270 rows
  license: MIT. The encoder's ImageNet weights are timm's, under Apache-2.0.
  training_data: >-
    367 photo strips from 46 NOAA NDBC buoys on 5 and 6 November 2022, from the PySeas repository.
    The labels are noisy estimates: each buoy's wind, interpolated from readings that are typically
    three hours from the photo. Such an estimate has the right force half the time, and is within
    one force nine times in ten.
  limits:
    - It has seen forces 1 to 7, and gives no other. Two fifths of the strips are force 5, and eight are force 7.
    - Its answers lean towards forces 4 and 5. A calm reads too high, and a gale too low.
    - It learnt from one kind of camera, a few metres above open water and looking at the horizon. Scores on other cameras are few, and there are none for drones looking down.
    - Its probabilities were calibrated against the noisy labels, on those buoys and days.
    - It judges the waves, which lag behind the wind, and which shelter, currents and surf change. It is not for navigation or safety.
sea_state:
  pictures: ${GEOAQUA_DATA}/sea/ndbc_buoycam_2022
