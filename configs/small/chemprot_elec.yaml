# NeST and plain self-training on ChemProt and on a stand-in for Elec, with MiniLM.
#   jaxst experiment configs/small/chemprot_elec.yaml --out runs/chemprot_elec --plots
seeds: 3
baseline: supervised

settings:
  model: sentence-transformers/all-MiniLM-L6-v2
  data.max_length: 128
  st: {rounds: 3, epochs: 1, batch_size: 32}  # As many rounds as NeST, and below as many rows.

methods: [supervised, st, nest]

tasks:
  chemprot:
    train: data/chemprot/train.jsonl
    test: data/chemprot/test.jsonl
    metric: macro_f1
    per_class: 30
    pool: 2000
    settings:
      nest: {c: 3}  # With 10, it would draw the whole pool.
      st: {drop_share: 0.55}
  elec-standin:
    train: data/elec_standin/train.jsonl
    test: data/elec_standin/test.jsonl
    per_class: 30
    pool: 1000
    settings:
      st: {drop_share: 0.4}
