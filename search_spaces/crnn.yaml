family: crnn
description: Convolutions over time, a bidirectional RNN and attention pooling.
waveform:
  share: [0.65, 0.8]
features: {kind: [mel, mfcc], seconds: [2, 3, 5], scaling: [corpus, clip]}
model:
  convolutions: {min: 1, max: 4}
  channels: [32, 64, 96, 128, 256]
  kernel: [3, 5, 7]
  halvings: {min: 0, max: 2}
  cell: [lstm, gru]
  layers: {min: 1, max: 3}
  units: [32, 48, 64, 128, 256]
  dropout: {min: 0, max: 0.4}
  pooling: [attention, attentive_statistics]
training:
  learning_rate: {min: 2.0e-4, max: 5.0e-3, log: true}
  weight_decay: {min: 1.0e-3, max: 0.3, log: true}
  batch_size: [16, 32, 64]
  class_weighting: [balanced, none]
  weight_averaging: [0, 0.7]
  cut: {min: 0.1, max: 0.6}
  time_mask: [0, 0.15]
  feature_mask: [0, 0.15]
  offset_noise: [0, 0.3]
  max_epochs: 80
  patience: 25
try_first:
  - features: {kind: mel}
    model: {kernel: 3, dropout: 0.1}
    training: {cut: 0.5, weight_averaging: 0.7}
  - features: {kind: mfcc}

on_cpu:
  features: {seconds: [3, 5]}
  model:
    convolutions: {min: 1, max: 3}
    channels: [32, 64, 96]
    kernel: [3, 5]
    halvings: {min: 1, max: 2}
    cell: lstm # torch has a fused CPU kernel for it, and none for the GRU
    layers: 1
    units: [32, 48, 64]
  training:
    learning_rate: {min: 1.0e-3, max: 5.0e-3, log: true}
    batch_size: [16, 32]
    max_epochs: 60
    patience: 20
