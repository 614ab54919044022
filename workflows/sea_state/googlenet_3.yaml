# The paper's 3-IB: GoogLeNet, cut after inception block 3.
version: 1
extends: musenet.yaml
model:
  architecture: googlenet
  options: {blocks: 3}
