# Teachers without self-training, on the sets of glue.yaml. Run pretraining/xsmall.yaml first.
#   jaxst experiment configs/small/teachers.yaml --out runs/teachers
seeds: 1

settings: {model: cross-encoder/nli-deberta-v3-xsmall}

methods:
  pairs: {method: zero-shot}
  one-string: {method: zero-shot, template.form: supposition}
  pretrained: {method: zero-shot, model: runs/suppositions/model}
  roberta-large: {method: zero-shot, model: FacebookAI/roberta-large-mnli}

tasks:
  qnli:
    train: data/qnli/train.jsonl
    test:
      glue: data/qnli/dev.jsonl
      adv: data/advglue_qnli/dev.jsonl
    test_rows: 1000
    settings: {template: qnli}
  qqp:
    train: data/qqp/train.jsonl
    test:
      glue: data/qqp/dev.jsonl
      adv: data/advglue_qqp/dev.jsonl
    test_rows: 1000
    settings: {template: qqp}
  rte:
    train: data/rte/train.jsonl
    test:
      glue: data/rte/dev.jsonl
      adv: data/advglue_rte/dev.jsonl
    test_rows: 1000
    settings: {template: rte}
  sst2:
    train: data/sst2/train.jsonl
    test:
      glue: data/sst2/dev.jsonl
      adv: data/advglue_sst2/dev.jsonl
    test_rows: 1000
    settings: {template: sst2}
