# The paper's Model 1: one inception block, with filters in powers of two from 16.
version: 1
extends: musenet.yaml
model:
  options: {design: 1}
