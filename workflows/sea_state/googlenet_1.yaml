# The paper's 1-IB: GoogLeNet, cut after inception block 1.
version: 1
extends: musenet.yaml
model:
  architecture: googlenet
  options: {blocks: 1}
