# NeST's sweeps and ablations on AG News, with BERT-tiny.
#   jaxst experiment configs/small/nest_analyses.yaml --out runs/nest_analyses --plots
seeds: 3
baseline: supervised

settings:
  model: google/bert_uncased_L-2_H-128_A-2
  data.max_length: 128
  st: {rounds: 3, epochs: 1, threshold: 0.9, batch_size: 32}  # As many rounds as NeST.

methods:
  supervised:
  st:
  st-all: {method: st, st.threshold: 0}
  nest:
  nest-no-dl: {method: nest, nest.beta: 0, baseline: nest}
  nest-no-ema: {method: nest, nest.m: 1, baseline: nest}
  nest-k: {method: nest, sweep: {nest.k: [1, 5, 10, 20]}}
  nest-c: {method: nest, sweep: {nest.c: [3, 10, 20]}}

tasks:
  agnews:
    train: data/agnews/train.jsonl
    test: data/agnews/test.jsonl
    per_class: 30
    pool: 4000
    test_rows: 2000
