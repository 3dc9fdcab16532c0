family: attention_autoencoder
description: >-
  The attention side of Table 3 of Amiriparian et al. (2020), which is row 7 of their Table 1.
  Sweep it together with paper/autoencoder. Wants a GPU.

waveform: {trim: false, copies: 0}
features: {window_ms: 40, bands: 160, seconds: 4, clip_below_db: none, level: clip}
model:
  cell: lstm
  layers: 2
  units: 512
  dimensions: 512
  encoder: bidirectional
  pooling: last
  alignment_units: 512  # the paper does not give it
  representation: state_dec
training: {epochs: 25, first_checkpoint: 25, batch_size: 256, learning_rate: 1.0e-4}
back_end: {kind: linear_svm}
