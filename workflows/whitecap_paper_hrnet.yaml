# Comparison: HRNetV2. W48 is the width that has the paper's number of parameters.
extends: whitecap_paper.yaml
model:
  architecture: hrnet
