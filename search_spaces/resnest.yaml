family: resnest
description: ResNeSt, a ResNet with split attention, on a window of Mel bands or MFCCs.
waveform:
  share: [0.65, 0.8]
features: {kind: [mel, mfcc], seconds: [2, 3, 5], scaling: [corpus, clip]}
model:
  depth: [14, 26, 50]
  radix: [1, 2, 4]
  cardinality: [1, 2, 4]
  width: [16, 32, 64]
  head_dropout: {min: 0, max: 0.5}
training:
  learning_rate: {min: 2.0e-4, max: 5.0e-3, log: true}
  weight_decay: {min: 1.0e-3, max: 0.3, log: true}
  batch_size: [16, 32, 64]
  class_weighting: [balanced, none]
  weight_averaging: [0, 0.7]
  cut: {min: 0.1, max: 0.6}
  time_mask: [0, 0.15]
  feature_mask: [0, 0.15]
  max_epochs: 60
  patience: 20
try_first:
  - features: {kind: mel}
  - features: {kind: mfcc}
  - model: {depth: 50, width: 64}
    training: {learning_rate: 1.0e-3}

on_cpu:
  features: {seconds: [2, 3]}
  model: {depth: 14, width: [8, 16], radix: [1, 2], cardinality: [1, 2]}
  training:
    learning_rate: {min: 1.0e-3, max: 5.0e-3, log: true}
    batch_size: [16, 32]
    max_epochs: 25
    patience: 10
