# GNC on four GLUE tasks and their AdvGLUE sets, from 12 unlabeled rows.
#   jaxst experiment configs/small/glue.yaml --out runs/glue --plots
seeds: 5
baseline: st

settings:
  model: cross-encoder/nli-deberta-v3-xsmall
  optimizer: {learning_rate: 1e-5, schedule: constant}
  compute: {packing: false}  # Few shapes to compile.

methods: [zero-shot, st, gnc]

tasks:
  qnli:
    train: data/qnli/train.jsonl
    test:
      glue: data/qnli/dev.jsonl
      adv: data/advglue_qnli/dev.jsonl
    pool: 12
    test_rows: 1000
    settings: {template: qnli}
  qqp:
    train: data/qqp/train.jsonl
    test:
      glue: data/qqp/dev.jsonl
      adv: data/advglue_qqp/dev.jsonl
    pool: 12
    test_rows: 1000
    settings: {template: qqp}
  rte:
    train: data/rte/train.jsonl
    test:
      glue: data/rte/dev.jsonl
      adv: data/advglue_rte/dev.jsonl
    pool: 12
    test_rows: 1000
    settings: {template: rte}
  sst2:
    train: data/sst2/train.jsonl
    test:
      glue: data/sst2/dev.jsonl
      adv: data/advglue_sst2/dev.jsonl
    pool: 12
    test_rows: 1000
    settings: {template: sst2}
