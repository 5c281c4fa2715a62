# GNC on SST-2 with no labels. Figures and commands: docs/results-gnc.md.
#   jaxst train configs/gnc_sst2.yaml --unlabeled FILE --test FILE --out DIR
# Add --method st for plain self-training, or --method zero-shot for the teacher.
method: gnc
model: cross-encoder/nli-deberta-v3-xsmall
template: sst2
classes: [negative, positive]
data:
  max_unlabeled: 132
optimizer:
  learning_rate: 1e-5
  schedule: constant
gnc:
  c_bar: 0.01
  alpha: 2
st:
  epochs: 6
