family: functionals
description: Statistics of pitch, loudness, voice quality and spectrum, into a linear or RBF machine.
features:
  spectral: [true, false]
  mfcc: [true, false]
  mel: [true, false]
  quality: [true, false]
  deltas: [true, false]
model:
  voiced: [true, false]
  contour: [true, false]
  modulation: [true, false]
back_end:
  kind: [linear_svm, ridge, rbf_svm, rbf_ridge]
  gamma: {min: 0.05, max: 1.0, log: true}
try_first:
  - back_end: {kind: ridge}
  - back_end: {kind: rbf_svm}
