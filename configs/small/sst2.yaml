# GNC's variants on SST-2, from 132 unlabeled rows.
#   jaxst experiment configs/small/sst2.yaml --out runs/sst2 --plots
seeds: 3
baseline: st

settings:
  model: cross-encoder/nli-deberta-v3-xsmall
  optimizer: {learning_rate: 1e-5, schedule: constant}

methods:
  zero-shot:
  st:
  st-cr: {method: st, st.confidence_penalty: 0.1}
  st-cs: {method: st, st.drop_share: 0.2}
  gnc:
  gnc-gm: {method: gnc, gnc.robust_cost: gm}
  gnc-cs: {method: gnc, gnc.drop_share: 0.2}
  roberta-zero-shot: {method: zero-shot, model: &roberta cross-encoder/nli-MiniLM2-L6-H768}
  roberta-st: {method: st, model: *roberta}
  roberta-gnc: {method: gnc, model: *roberta}

tasks:
  sst2:
    train: data/sst2/train.jsonl
    test:
      glue: data/sst2/dev.jsonl
      adv: data/advglue_sst2/dev.jsonl
    pool: 132
    test_rows: 1000
    settings: {template: sst2}
