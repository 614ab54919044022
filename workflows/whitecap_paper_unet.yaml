# Comparison: the original U-Net.
extends: whitecap_paper.yaml
model:
  architecture: classic_unet
