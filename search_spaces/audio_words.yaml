family: audio_words
description: A bag of audio words from a k-means codebook of frame descriptors, into an RBF or linear machine.
waveform:
  share: [0.25, 0.5, 0.75]
features:
  mel: [true, false]
  deltas: [true, false]
  whitening: [0.0, 0.5, 1.0]
model:
  words: [1000, 2000]
  assignments: {min: 1, max: 60, log: true}
back_end:
  kind: [rbf_ridge, rbf_svm, linear_svm]
  scaling: [global, standard]
try_first:
  - features: {deltas: false}
  - features: {mel: true}
    back_end: {scaling: standard}
  - model: {words: 2000}
