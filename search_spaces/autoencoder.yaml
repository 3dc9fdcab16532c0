family: autoencoder
description: A recurrent autoencoder learns Mel spectra without labels; a linear SVM or SVR reads its context vector.

waveform:
  share: [0.25, 0.5, 0.75]
features:
  window_ms: [40, 60, 80]
  bands: [128, 160, 256]
  seconds: 4
  clip_below_db: [-40, -50, -60, -70, none, fused]
  level: [corpus, clip]
model:
  cell: [gru, lstm, peephole_lstm]
  layers: {min: 1, max: 3}
  units: [128, 256, 512]
  dimensions: [256, 512, 1024]
  encoder: [bidirectional, unidirectional]
  decoder: [unidirectional, bidirectional]
  pooling: [mean, statistics, last]
training:
  epochs: 40
  first_checkpoint: 10
  checkpoint_every: 5
  batch_size: 64
  learning_rate: {min: 2.0e-4, max: 3.0e-3, log: true}
back_end: {kind: linear_svm}

try_first:
  - features: {window_ms: 80, bands: 128, clip_below_db: none, level: corpus}
    model: {cell: gru, layers: 1, units: 256, dimensions: 512, pooling: mean}
  - features: {window_ms: 80, bands: 256, clip_below_db: -70, level: clip}
    model: {cell: gru, layers: 2, units: 256, dimensions: 1024, pooling: last}
  - features: {window_ms: 80, bands: 128, clip_below_db: fused, level: clip}
    model: {cell: gru, layers: 2, units: 128, dimensions: 256, pooling: statistics}

on_cpu:
  features: {window_ms: [80, 40], bands: 64}
  model:
    layers: {min: 1, max: 2}
    units: [48, 64, 96, 128]
    dimensions: [128, 256, 512]
  training:
    epochs: 25
    first_checkpoint: 5
    batch_size: 32
    learning_rate: {min: 5.0e-4, max: 4.0e-3, log: true}
  try_first:
    - features: {window_ms: 80, clip_below_db: none, level: corpus}
      model: {cell: gru, layers: 1, units: 128, dimensions: 512, pooling: mean}
      training: {learning_rate: 2.0e-3}
    - features: {window_ms: 80, clip_below_db: -60, level: clip}
      model: {cell: gru, layers: 1, units: 128, dimensions: 256, pooling: last}
      training: {learning_rate: 2.0e-3}
    - features: {window_ms: 40, clip_below_db: -70, level: corpus}
      model: {cell: lstm, layers: 1, units: 64, dimensions: 256, pooling: statistics}
      training: {learning_rate: 2.0e-3}
    - features: {window_ms: 80, clip_below_db: fused, level: corpus}
      model: {cell: gru, layers: 1, units: 64, dimensions: 128, pooling: mean}
      training: {learning_rate: 2.0e-3}
