# Both papers' methods on AG News, with MiniLM and with BERT-tiny.
#   jaxst experiment configs/small/agnews.yaml --out runs/agnews --plots
seeds: 3
baseline: supervised

settings:
  model: sentence-transformers/all-MiniLM-L6-v2
  data.max_length: 128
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
  all-labels: {method: supervised, pool_labels: true}
  st-cr: {method: st, st.confidence_penalty: 0.1, st.threshold: 0}
  st-cs: {method: st, st.drop_share: 0.2, st.threshold: 0}
  gnc-gm: {method: gnc, data.max_unlabeled: 500, gnc.robust_cost: gm}
  gnc-squared: {method: gnc, data.max_unlabeled: 500, gnc.squared: true}

tasks:
  minilm: &agnews
    train: data/agnews/train.jsonl
    test: data/agnews/test.jsonl
    per_class: 30
    pool: 2000
    test_rows: 2000
    methods: [supervised, mean-teacher, vat, uda, mixtext, st, ust, cest, nest, gnc, all-labels]
    settings: {data.max_length: 64, ust.passes: 5, cest.passes: 5}
  tiny:
    <<: *agnews
    methods: [supervised, mean-teacher, vat, uda, mixtext, st, ust, cest, nest, gnc,
              st-cr, st-cs, gnc-gm, gnc-squared]
    settings: {model: google/bert_uncased_L-2_H-128_A-2}
