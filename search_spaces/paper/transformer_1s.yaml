# Modi, Patel and Patil, "Attentions for Short Duration Speech Classification".
family: transformer
description: The attention paper's Transformer for emotion in 1 s of speech (Table II).
waveform: {trim: false, copies: 0}
features: {kind: mfcc, coefficients: 36, window_ms: 128, hop_ms: 32, seconds: 1, scaling: none, pad_audio: true}
model:
  layers: 6
  heads: 6
  ffn_width: 66
  width: 36
  dropout: 0.1
  input_dropout: 0.1
  head_dropout: 0
  projection: scaled
  positions: true
  stride: 1
  pooling: flatten
training:
  learning_rate: 5.0e-5
  schedule: constant
  weight_decay: 0
  beta2: 0.98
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
