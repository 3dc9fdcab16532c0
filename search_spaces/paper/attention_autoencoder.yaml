family: attention_autoencoder
description: Table 1 of Amiriparian et al. (2020). Two trials, one for each cell, give all ten rows. Wants a GPU.

waveform: {trim: false, copies: 0}
features: {window_ms: 40, bands: 160, seconds: 4, clip_below_db: none, level: clip}
model:
  cell: [gru, lstm]
  layers: 2
  units: 512
  dimensions: 512
  encoder: bidirectional
  pooling: last
  alignment_units: 512  # the paper does not give it
  representation: both
training: {epochs: 40, first_checkpoint: 20, checkpoint_every: 5, batch_size: 256, learning_rate: 1.0e-4}
back_end: {kind: linear_svm}

try_first:
  - model: {cell: gru}
  - model: {cell: lstm}
