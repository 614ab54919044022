# The paper's benchmark of known networks. Any classifier of timm can stand here.
version: 1
extends: musenet.yaml
model:
  architecture: timm
  options: {encoder_name: resnet18}
schedule:
  learning_rate: 0.01
  weight_decay: 0.0001
