# The paper's 2-IB: GoogLeNet, cut after inception block 2.
version: 1
extends: musenet.yaml
model:
  architecture: googlenet
  options: {blocks: 2}
