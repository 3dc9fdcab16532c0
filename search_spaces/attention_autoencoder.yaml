family: attention_autoencoder
description: An autoencoder with additive attention; a linear SVM or SVR reads its encoder's or its decoder's vector.

waveform:
  share: [0.25, 0.5, 0.75]
features:
  window_ms: [40, 60, 80]
  bands: [128, 160, 256]
  seconds: 4
  clip_below_db: [-50, -60, -70, none]
  level: [corpus, clip]
model:
  cell: [gru, lstm, peephole_lstm]
  layers: {min: 1, max: 2}
  units: [128, 256, 512]
  dimensions: [256, 512]
  encoder: [bidirectional, unidirectional]
  pooling: [mean, statistics, last]
  alignment_units: [64, 128, 256]
training:
  epochs: 40
  first_checkpoint: 10
  checkpoint_every: 5
  batch_size: 64
  learning_rate: {min: 1.0e-4, max: 3.0e-3, log: true}
back_end: {kind: linear_svm}

try_first:
  - features: {window_ms: 80, bands: 128, clip_below_db: none, level: corpus}
    model: {cell: gru, layers: 1, units: 128, dimensions: 256, pooling: mean, alignment_units: 64}
  - features: {window_ms: 40, bands: 160, clip_below_db: none, level: clip}
    model: {cell: lstm, layers: 2, units: 512, dimensions: 512, pooling: last, alignment_units: 128}
    training: {learning_rate: 3.0e-4}

on_cpu:
  # Attention's cost grows with the square of the frames, so a CPU keeps to the longest hop.
  features: {window_ms: 80, bands: 64}
  model:
    units: [48, 64, 96, 128]
    dimensions: [128, 256]
    alignment_units: [16, 32]
  training:
    epochs: 25
    first_checkpoint: 5
    batch_size: 32
    learning_rate: {min: 5.0e-4, max: 4.0e-3, log: true}
  try_first:
    - features: {clip_below_db: none, level: corpus}
      model: {cell: gru, layers: 1, units: 64, dimensions: 256, pooling: mean, alignment_units: 32}
      training: {learning_rate: 2.0e-3}
    - features: {clip_below_db: -70, level: clip}
      model: {cell: lstm, layers: 1, units: 96, dimensions: 256, pooling: mean, alignment_units: 32}
      training: {learning_rate: 2.0e-3}
    - features: {clip_below_db: -60, level: corpus}
      model: {cell: gru, layers: 2, units: 64, dimensions: 128, pooling: statistics, alignment_units: 16}
      training: {learning_rate: 2.0e-3}
