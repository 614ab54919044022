# EMA-SE-ResUNet and its training, after "Real-Time Detection and Segmentation of Oceanic Whitecaps
# via EMA-SE-ResUNet".
#
#   geoaqua train workflows/whitecap_paper.yaml --images labels/images --labels labels/masks -o model
#
# The paper leaves open what is marked "ours".
version: 1
model:
  architecture: ema_se_resunet
  bands: [red, green, blue]
  classes: [sea, {value: 1, name: whitecap, color_hint: FF2D95}]
  feed: letterboxed
  window: 736
  stride: 640 # ours, for orthomosaics, like the next two
  resolution: 0.1
  coarsest_gsd: 0.5
pretrained: false
hold_out: 0.1 # 100 of 1,000 images
schedule:
  steps: 45000 # 200 epochs of 900 images
  batch_size: 4
  crop: 736
  optimizer: sgd # ours: momentum 0.9
  learning_rate: 0.01
  weight_decay: 0
  warmup: 0
  gradient_limit: 5 # ours
  averaging: 0
loss:
  focal: {alpha: 0.5, gamma: 2}
  class_weights: {whitecap: 10}
  dice: 1
  dice_per_image: true
augmentation:
  flips: mirrors
  rotation: 1
  angle: 10
  zoom: 0.2
  hue: 0.1
  saturation: 0.7
  value: 0.3
  gain: 0
  contrast: 0
  noise: 0
