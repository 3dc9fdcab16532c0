family: transformer
description: The space, network, epoch limit and patience of plain_sweep.py.
features: {kind: mfcc, coefficients: 36, window_ms: 128, hop_ms: 32, seconds: 3, scaling: corpus}
model:
  layers: {min: 1, max: 6}
  heads: [2, 3, 4, 6, 12]
  ffn_width: [66, 258, 1023]
  width: 36
  dropout: 0.1
  input_dropout: 0
  head_dropout: 0
  projection: linear
  positions: true
  stride: 1
  pooling: mean
training:
  learning_rate: {min: 5.0e-5, max: 3.0e-3, log: true}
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
  max_epochs: 30
  patience: 5
  stop_on: score
