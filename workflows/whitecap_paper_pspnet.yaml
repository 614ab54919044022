# Comparison: PSPNet. The paper names no encoder; this one is ours.
extends: whitecap_paper.yaml
model:
  architecture: pspnet
  options: {encoder_name: resnet50, encoder_depth: 5, upsampling: 32}
