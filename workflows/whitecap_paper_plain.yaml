# Ablation: ResUNet, with neither kind of attention.
extends: whitecap_paper.yaml
model:
  options: {ema: false, se: false}
