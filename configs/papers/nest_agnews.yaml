# NeST's table for AG News, at 30, 50 and 100 labels a class, with its analyses. Not run.
#   jaxst experiment configs/papers/nest_agnews.yaml --out runs/nest-agnews --plots
# docs/papers.md lists where this departs from the paper.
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
  uda: {steps: 12000}
  mixtext: {steps: 12000, weight: 1, replace_rate: 0.3}
  ust: {rounds: 6, steps: 2000, passes: 30}
  cest: {rounds: 6, steps: 2000, passes: 30}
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
  uda: {finetune.steps: 0}  # Its annealing is for a model that has not yet fitted the labels.
  mixtext:
  ust:
  cest:
  st:
  nest:
  nest-no-dl: {method: nest, nest.beta: 0, baseline: nest}
  nest-no-ema: {method: nest, nest.m: 1, baseline: nest}
  nest-k: {method: nest, sweep: {nest.k: [1, 3, 5, 7, 10, 20]}}
  nest-c: {method: nest, nest.best_rows: null, sweep: {nest.c: [3, 5, 10, 20]}}
  all-labels: {method: supervised, pool_labels: true, finetune.steps: null}

tasks:
  agnews-30: &agnews
    train: fancyzhx/ag_news#train
    test: fancyzhx/ag_news#test
    per_class: 30
  agnews-50: {<<: *agnews, per_class: 50}
  agnews-100: {<<: *agnews, per_class: 100}
