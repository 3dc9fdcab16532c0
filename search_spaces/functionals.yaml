family: functionals
description: Statistics of pitch, loudness, voice quality and spectrum, into a linear or RBF machine.
waveform:
  share: [0.25, 0.5, 0.75]
features:
  mfcc: [true, false]
  mel: [true, false]
  deltas: [true, false]
model:
  voiced: [true, false]
back_end:
  kind: [rbf_ridge, ridge, rbf_svm]
  gamma: {min: 0.1, max: 1.0, log: true}
try_first:
  - back_end: {kind: rbf_ridge}
  - back_end: {kind: ridge}
  - features: {deltas: false}
    back_end: {kind: rbf_svm}
