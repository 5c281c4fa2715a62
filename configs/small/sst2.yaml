# GNC's variants on SST-2, from 132 unlabeled rows.
#   jaxst experiment configs/small/sst2.yaml --out runs/sst2 --plots
seeds: 3
baseline: st

settings:
  model: cross-encoder/nli-deberta-v3-xsmall
  optimizer: {learning_rate: 1e-5, schedule: constant}
  st: {lam: 0}  # With lam 0, labels serve only the fine-tuning that comes first.
  gnc: {lam: 0}

methods:
  zero-shot:
  supervised:
  st:
  st-cr: {method: st, st.confidence_penalty: 0.1}
  st-cs: {method: st, st.drop_share: 0.2}
  gnc:
  gnc-gm: {method: gnc, gnc.robust_cost: gm, baseline: gnc}

tasks:
  deberta: &sst2
    train: data/sst2/train.jsonl
    test:
      glue: data/sst2/dev.jsonl
      adv: data/advglue_sst2/dev.jsonl
    pool: 132
    methods: [zero-shot, st, st-cr, st-cs, gnc, gnc-gm]
    settings: {template: sst2}
  few-shot: {<<: *sst2, per_class: 6, methods: [supervised, st, gnc]}
  roberta:
    <<: *sst2
    methods: [zero-shot, st, gnc]
    settings: {template: sst2, model: cross-encoder/nli-MiniLM2-L6-H768}
