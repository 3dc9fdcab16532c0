family: pretrained
description: A frozen Whisper encoder's pooled layers, into a linear or RBF machine. Needs the pretrained extra.
features:
  encoder: auto
model:
  first: {min: 0.0, max: 0.5, step: 0.25}
  last: {min: 0.5, max: 1.0, step: 0.25}
  groups: [1, 4, 13]
  pooling: [both, mean]
back_end:
  kind: [ridge, linear_svm, rbf_svm, rbf_ridge]
  gamma: {min: 0.05, max: 1.0, log: true}
try_first:
  - back_end: {kind: ridge}
