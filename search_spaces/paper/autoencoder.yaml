family: autoencoder
description: Table 2 of Amiriparian et al. (2020). The first ten trials are its rows, in order. Wants a GPU.

waveform: {trim: false, copies: 0}
features:
  window_ms: [40, 60, 80]
  bands: [128, 256]
  seconds: 4
  clip_below_db: [-40, -50, -60, -70, fused]
  level: clip
model:
  cell: [gru, lstm]
  layers: 2
  units: 256
  dimensions: 1024
  encoder: [unidirectional, bidirectional]
  decoder: [unidirectional, bidirectional]
  pooling: last
# The paper gives no schedule for this model.
training: {epochs: 40, first_checkpoint: 40, batch_size: 64, learning_rate: 1.0e-3}
back_end: {kind: linear_svm}

try_first:
  - features: {window_ms: 80, bands: 256, clip_below_db: fused}
    model: {cell: gru, encoder: unidirectional, decoder: bidirectional}
  - features: {window_ms: 80, bands: 256, clip_below_db: -70}
    model: {cell: gru, encoder: bidirectional, decoder: unidirectional}
  - features: {window_ms: 60, bands: 256, clip_below_db: -70}
    model: {cell: gru, encoder: bidirectional, decoder: unidirectional}
  - features: {window_ms: 80, bands: 256, clip_below_db: -60}
    model: {cell: gru, encoder: unidirectional, decoder: bidirectional}
  - features: {window_ms: 40, bands: 256, clip_below_db: -70}
    model: {cell: gru, encoder: unidirectional, decoder: bidirectional}
  - features: {window_ms: 60, bands: 256, clip_below_db: fused}
    model: {cell: gru, encoder: bidirectional, decoder: unidirectional}
  - features: {window_ms: 60, bands: 256, clip_below_db: -70}
    model: {cell: gru, encoder: unidirectional, decoder: bidirectional}
  - features: {window_ms: 60, bands: 128, clip_below_db: -70}
    model: {cell: lstm, encoder: unidirectional, decoder: bidirectional}
  - features: {window_ms: 80, bands: 128, clip_below_db: -60}
    model: {cell: gru, encoder: bidirectional, decoder: unidirectional}
  - features: {window_ms: 40, bands: 256, clip_below_db: -60}
    model: {cell: gru, encoder: unidirectional, decoder: bidirectional}
