# Written by `make portfolio`.
portfolio:
- space: pretrained
  settings:
    model: {first: 0.0, last: 0.75, groups: 13}
- space: pretrained
  settings:
    model: {first: 0.25, last: 1.0, groups: 13}
- space: functionals
  settings:
    back_end: {kind: rbf_ridge, gamma: 0.5}
    features: {mfcc: true, mel: true, deltas: true}
    model: {voiced: true}
- space: fisher_vectors
  settings:
    back_end: {kind: rbf_ridge, scaling: standard}
    features: {mel: false, deltas: false, dimensions: 64}
    model: {components: 32, power: 0.5}
- space: functionals
  settings:
    back_end: {kind: ridge, gamma: 1.0}
    features: {mfcc: true, mel: true, deltas: true}
    model: {voiced: false}
- space: audio_words
  settings:
    back_end: {kind: rbf_ridge, scaling: global}
    features: {mel: false, deltas: false, whitening: 0.5}
    model: {words: 1000, assignments: 30}
- space: pretrained
  settings:
    model: {first: 0.25, last: 1.0, groups: 4}
- space: pretrained
  settings:
    model: {first: 0.25, last: 0.75, groups: 4}
