# NeST on AG News with the authors' backbone.
#   jaxst experiment configs/small/roberta_base.yaml --out runs/roberta_base
seeds: 1
settings: {model: FacebookAI/roberta-base}
methods: [supervised, nest]

tasks:
  agnews:
    train: data/agnews/train.jsonl
    test: data/agnews/test.jsonl
    per_class: 30
    pool: 4000
    test_rows: 2000
