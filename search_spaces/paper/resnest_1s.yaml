# Modi, Patel and Patil, "Attentions for Short Duration Speech Classification".
family: resnest
description: The attention paper's ResNeSt-50 for emotion in 1 s of speech (Table III).
waveform: {trim: false, copies: 0}
features: {kind: mfcc, coefficients: 36, window_ms: 128, hop_ms: 32, seconds: 1, scaling: none, pad_audio: true}
model:
  depth: 50
  width: 64
  radix: 2
  cardinality: 1
  head_dropout: 0.2
training:
  learning_rate: 1.0e-3
  schedule: constant
  weight_decay: 0
  beta2: 0.999
  batch_size: 32
  class_weighting: none
  label_smoothing: 0
  weight_averaging: 0
  cut: 0
  time_mask: 0
  feature_mask: 0
  offset_noise: 0
  max_epochs: 500
  patience: 5
  stop_on: loss
