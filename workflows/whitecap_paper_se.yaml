# Ablation: SE-ResUNet, with attention in the decoder alone.
extends: whitecap_paper.yaml
model:
  options: {ema: false}
