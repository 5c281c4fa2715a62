# GNC on SST-2 with no labels. docs/methods.md explains the options.
#   jaxst train configs/gnc_sst2.yaml --unlabeled FILE --test FILE --out DIR
# Add --method zero-shot for the teacher, or for self-training without the weights:
#   --method st --st.equal_shares true --st.epochs 6
method: gnc
model: cross-encoder/nli-deberta-v3-xsmall
template: sst2
classes: [negative, positive]
data:
  max_unlabeled: 132
optimizer:
  learning_rate: 1e-5
  schedule: constant
gnc:  # Without this block, the method is the paper's Algorithm 1.
  equal_shares: true  # The teacher calls too many texts positive.
  neighbors: 10  # The student soon fits every label, so its own losses say nothing.
  robust_cost: gm
  c_bar: 0.5
