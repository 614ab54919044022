# The paper's Model 3: Model 2 with a 7x7 branch. It is MUSeNet without dropout.
version: 1
extends: musenet.yaml
model:
  options: {design: 3}
