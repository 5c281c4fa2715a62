# The teacher of gnc_deberta.yaml: section 4.1 and appendix B.1 of the GNC paper. Not run.
# If the checkpoint has no safetensors, convert it with scripts/convert_bin.py and name that folder.
method: suppositions
model: microsoft/deberta-large
labeled: nyu-mll/glue#mnli/train
test: nyu-mll/glue#mnli/validation_matched
out: runs/suppositions-deberta
finetune: {head_init: random}
optimizer:
  learning_rate: 3e-6
  head_learning_rate: 3e-6
  weight_decay: 1e-5
  freeze_words: false
