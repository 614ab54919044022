# The paper's Model 2: Model 1 with a second 3x3 branch, and filters from 8.
version: 1
extends: musenet.yaml
model:
  options: {design: 2}
