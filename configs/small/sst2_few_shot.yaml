# GNC on SST-2 after fine-tuning on 12 labels, from 132 unlabeled rows.
#   jaxst experiment configs/small/sst2_few_shot.yaml --out runs/sst2_few_shot --plots
seeds: 3
baseline: st

settings:
  model: cross-encoder/nli-deberta-v3-xsmall
  optimizer: {learning_rate: 1e-5, schedule: constant}
  st: {lam: 0}  # With lam 0, labels serve only the fine-tuning that comes first.
  gnc: {lam: 0}

methods: [supervised, st, gnc]

tasks:
  sst2:
    train: data/sst2/train.jsonl
    test:
      glue: data/sst2/dev.jsonl
      adv: data/advglue_sst2/dev.jsonl
    pool: 132
    per_class: 6
    test_rows: 1000
    settings: {template: sst2}
