# MUSeNet and its training, after "A Novel Deep Learning Model for Sea State Classification Using
# Visual-Range Sea Images". The network is a reconstruction from the paper's prose.
#
#   geoaqua train workflows/sea_state/musenet.yaml --images MU-SSiD -o musenet
#
# The paper leaves open what is marked "ours".
version: 1
model:
  architecture: musenet
  window: 224
pretrained: true # GoogLeNet's ImageNet weights, which torchvision downloads
schedule:
  batch_size: 32
  optimizer: sgd
  learning_rate: 0.001
  weight_decay: 0.01
  warmup: 0
  decay: none
  gradient_limit: null
  averaging: 0
  patience: 5
sea_state:
  epochs: 10
  validate_every: 50
  augmentation: # ours: the shares
    flip: 0.5
    brightness_contrast: 0.5
    shift_scale_rotate: 0.5
    noise: 0.2
    motion_blur: 0.2
    grid_shuffle: 0.2
    histogram_matching: 0.2
    histogram_equalization: 0.2
