# Ablation: EMA-ResUNet, with attention in the encoder alone.
extends: whitecap_paper.yaml
model:
  options: {se: false}
