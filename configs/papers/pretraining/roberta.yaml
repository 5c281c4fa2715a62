# The teacher of gnc_roberta.yaml: section 4.1 and appendix B.1 of the GNC paper. Not run.
method: suppositions
model: FacebookAI/roberta-large
labeled: nyu-mll/glue#mnli/train
test: nyu-mll/glue#mnli/validation_matched
out: runs/suppositions-roberta
finetune: {head_init: random}
optimizer:
  learning_rate: 5e-6
  head_learning_rate: 5e-6
  weight_decay: 1e-5
  freeze_words: false
