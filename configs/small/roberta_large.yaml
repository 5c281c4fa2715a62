# GNC with a teacher of the paper's size, from 12 unlabeled rows.
#   jaxst experiment configs/small/roberta_large.yaml --out runs/roberta_large
seeds: 5
baseline: st

settings:
  model: FacebookAI/roberta-large-mnli
  optimizer: {learning_rate: 4e-6, schedule: constant}
  # Without packing there are few shapes to compile. Use float32 on a CPU that lacks bfloat16.
  compute: {dtype: bfloat16, packing: false}
  checkpoint: {every_round: false}

methods:
  zero-shot:
  st: {st: {batch_size: 12}}
  gnc: {gnc: {batch_size: 12}}
  gnc-improved:  # The options of configs/gnc_sst2.yaml, with fewer neighbours for 12 rows.
    method: gnc
    gnc: {batch_size: 12, equal_shares: true, neighbors: 3, robust_cost: gm, c_bar: 0.5}

tasks:
  rte:
    train: data/rte/train.jsonl
    test:
      glue: data/rte/dev.jsonl
      adv: data/advglue_rte/dev.jsonl
    pool: 12
    settings: {template: rte}
  sst2:
    train: data/sst2/train.jsonl
    test:
      glue: data/sst2/dev.jsonl
      adv: data/advglue_sst2/dev.jsonl
    pool: 12
    test_rows: 300
    settings: {template: sst2}
