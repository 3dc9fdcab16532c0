family: fisher_vectors
description: Fisher vectors of frame descriptors under a Gaussian mixture, into a linear or RBF machine.
waveform:
  share: [0.25, 0.5, 0.75]
features:
  mel: [true, false]
  deltas: [true, false]
  dimensions: [32, 64, 96]
model:
  components: [8, 16, 32, 64]
  power: [0.5, 1.0]
back_end:
  kind: [ridge, rbf_ridge, linear_svm]
  scaling: [standard, global]
try_first:
  - back_end: {kind: ridge}
  - features: {deltas: false}
    back_end: {kind: rbf_ridge}
  - model: {power: 1.0}
    back_end: {kind: rbf_ridge, scaling: global}
