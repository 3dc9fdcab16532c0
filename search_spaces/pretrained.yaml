family: pretrained
description: A frozen Whisper encoder's pooled layers, into a linear machine. Needs the pretrained extra.
waveform:
  share: [0.25, 0.5, 0.75]
features:
  encoder: auto
model:
  first: [0.0, 0.25]
  last: [0.75, 1.0]
  groups: [4, 13]
back_end:
  # An SVM did worse on vectors this wide. An RBF machine did no better, and would store every training clip's.
  kind: ridge
try_first:
  - model: {first: 0.25}
  - model: {first: 0.0}
