family: transformer
description: An encoder-only Transformer on Mel bands or MFCCs, with masked pooling.
waveform:
  share: [0.65, 0.8]
features: {kind: [mel, mfcc], seconds: [2, 3, 5], scaling: [corpus, clip]}
model:
  layers: {min: 1, max: 6}
  heads: [2, 3, 4, 6, 8, 12]
  width: [36, 48, 64, 96, 128, 192]
  ffn_width: {min: 64, max: 1024, log: true}
  dropout: {min: 0, max: 0.3}
  input_dropout: [0, 0.2]
  projection: [linear, scaled]
  positions: [true, false]
  stride: {min: 1, max: 4}
  pooling: [mean, statistics, attention, attentive_statistics]
training:
  learning_rate: {min: 1.0e-4, max: 4.0e-3, log: true}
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
    model: {width: 64, stride: 3, pooling: attentive_statistics}
    training: {cut: 0.5, weight_averaging: 0.7, offset_noise: 0.3}
  - features: {kind: mel}
    model: {stride: 2}
  - features: {kind: mfcc}
    model: {stride: 2, pooling: mean}
    training: {cut: 0.5, weight_averaging: 0.7}

on_cpu:
  features: {seconds: [3, 5]}
  model:
    layers: {min: 1, max: 3}
    heads: [2, 4]
    width: [48, 64, 96, 128]
    ffn_width: [64, 128, 256]
    stride: {min: 2, max: 4}
  training:
    learning_rate: {min: 7.0e-4, max: 4.0e-3, log: true}
    batch_size: [16, 32]
    cut: {min: 0.3, max: 0.6}
    max_epochs: 70
