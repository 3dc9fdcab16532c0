family: pretrained
description: A frozen Whisper encoder's pooled layers, into a linear machine. Needs the pretrained extra.
waveform:
  share: [0.25, 0.5, 0.75]
features:
  encoder: auto
model:
  first: [0.0, 0.25, 0.5]
  last: [0.75, 1.0]
  groups: [4, 13]
  pooling: [both, mean]
back_end:
  # An RBF machine did no better on vectors this wide, and would store every training clip's.
  kind: [ridge, linear_svm]
try_first:
  - model: {first: 0.25}
  - model: {first: 0.0}
  - model: {first: 0.25, pooling: mean}
