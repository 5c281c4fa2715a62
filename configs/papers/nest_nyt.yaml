# NeST's table for NYT, at 30, 50 and 100 labels a class. Not run.
#   jaxst experiment configs/papers/nest_nyt.yaml --out runs/nest-nyt --plots
# docs/papers.md lists where this departs from the paper.
# Bring the data (9 classes, 30K training and 3K test rows): it was not at hand to try this on.
seeds: 5
baseline: supervised

settings:
  model: FacebookAI/roberta-base
  data: {max_length: 128}
  finetune: {head_init: random, learning_rate: 2e-5, steps: 2000, batch_size: 8}
  optimizer:
    learning_rate: 1e-5
    head_learning_rate: 1e-5
    schedule: constant
    weight_decay: 1e-8
    freeze_words: false
  compute: {packing: false}  # Exact batch sizes, and few shapes to compile.
  mean_teacher: {steps: 12000}
  vat: {steps: 12000}
  ust: {rounds: 6, steps: 2000, passes: 30}
  st: {rounds: 6, epochs: 1, threshold: 0.9, batch_size: 32, labeled_batch_size: 8}
  nest:  # As in the authors' script.
    rounds: 6
    steps: 2000
    batch_size: 32
    labeled_batch_size: 8
    k: 5
    beta: 0.1
    m: 0.6
    best_rows: 2000
    soft: true
    gamma: 0.9
    lam: 0

methods:
  supervised:
  mean-teacher:
  vat:
  ust:
  st:
  nest:
  all-labels: {method: supervised, pool_labels: true, finetune.steps: null}

tasks:
  nyt-30: &nyt
    train: data/nyt/train.jsonl
    test: data/nyt/test.jsonl
    per_class: 30
  nyt-50: {<<: *nyt, per_class: 50}
  nyt-100: {<<: *nyt, per_class: 100}
