# Every method on AG News, with MiniLM.
#   jaxst experiment configs/small/agnews.yaml --out runs/agnews --plots
seeds: 3
baseline: supervised

settings:
  st: {rounds: 3, epochs: 1, threshold: 0.9, batch_size: 32}  # As many rounds as NeST.

methods:
  supervised:
  mean-teacher:
  vat:
  uda:
  mixtext:
  st:
  ust:
  cest:
  nest:
  gnc: {data.max_unlabeled: 500}  # It takes a dozen epochs.
  auto:
  all-labels: {method: supervised, pool_labels: true}

tasks:
  agnews:
    train: data/agnews/train.jsonl
    test: data/agnews/test.jsonl
    per_class: 30
    pool: 2000
    test_rows: 2000
