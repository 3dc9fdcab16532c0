family: finetune
description: A Whisper encoder that goes on learning, from its frozen probe. Needs the pretrained extra.
waveform:
  share: [0.25, 0.5, 0.75]
features:
  encoder: auto
model:
  depth: [0.5, 0.75, 1.0]
  unfrozen: [0.25, 0.5, 1.0]
  lora_rank: [0, 8, 32]
  pooling: [attentive_statistics, statistics]
training:
  learning_rate: {min: 2.0e-4, max: 3.0e-3, log: true}
  pretrained_rate: {min: 5.0e-6, max: 4.0e-5, log: true}
  cut: [0.2, 0.4]
  time_mask: [0.1, 0.2]
  feature_mask: [0.1, 0.2]
  max_epochs: 10
try_first:
  - waveform: {share: 0.25}
    training: {time_mask: 0.1, feature_mask: 0.1}
  - model: {lora_rank: 8}

on_cpu:
  training:
    max_epochs: 5
