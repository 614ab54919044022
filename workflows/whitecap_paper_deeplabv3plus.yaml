# Comparison: DeepLabV3+. The paper names no encoder; this one is ours.
extends: whitecap_paper.yaml
model:
  architecture: deeplabv3plus
  options: {encoder_name: tu-xception65}
