# Table 1 and Figures 2 to 6 of the GNC paper, with a RoBERTa teacher. Not run.
#   jaxst train configs/papers/pretraining/roberta.yaml &&
#   jaxst experiment configs/papers/gnc_roberta.yaml --out runs/gnc-roberta --plots
# docs/papers.md lists where this departs from the paper.
seeds: 20
baseline: st

settings:
  model: runs/suppositions-roberta/model  # Or, without pretraining, FacebookAI/roberta-large-mnli.
  optimizer:
    learning_rate: 4e-6
    weight_decay: 0.01
    schedule: constant
    freeze_words: false
  compute: {packing: false}  # Exact batch sizes, and few shapes to compile.
  st: {epochs: 6, lam: 0}  # With lam 0, labels serve only the fine-tuning that comes first.
  gnc: {c_bar: 0.01, alpha: 2, lam: 0}

methods:
  zero-shot:
  st:
  st-cr: {method: st, st.confidence_penalty: 0.1, baseline: gnc}
  st-cs: {method: st, st.drop_share: 0.2}
  gnc:
  gnc-gm: {method: gnc, gnc.robust_cost: gm, baseline: gnc}
  gnc-cs: {method: gnc, gnc.drop_share: 0.2, baseline: st-cs}

tasks:
  qnli-k12: &qnli
    train: nyu-mll/glue#qnli/train
    test:
      glue: nyu-mll/glue#qnli/validation
      adv: AI-Secure/adv_glue#adv_qnli/validation
    pool: 12
    settings: {template: qnli}
  qnli-k132: {<<: *qnli, pool: 132}
  qnli-few-shot: {<<: *qnli, pool: 132, per_class: 6}

  qqp-k12: &qqp
    train: nyu-mll/glue#qqp/train
    test:
      glue: nyu-mll/glue#qqp/validation
      adv: AI-Secure/adv_glue#adv_qqp/validation
    pool: 12
    settings: {template: qqp}
  qqp-k132: {<<: *qqp, pool: 132}
  qqp-few-shot: {<<: *qqp, pool: 132, per_class: 6}

  rte-k12: &rte
    train: nyu-mll/glue#rte/train
    test:
      glue: nyu-mll/glue#rte/validation
      adv: AI-Secure/adv_glue#adv_rte/validation
    pool: 12
    settings: {template: rte}
  rte-k132: {<<: *rte, pool: 132}
  rte-few-shot: {<<: *rte, pool: 132, per_class: 6}

  sst2-k12: &sst2
    train: nyu-mll/glue#sst2/train
    test:
      glue: nyu-mll/glue#sst2/validation
      adv: AI-Secure/adv_glue#adv_sst2/validation
    pool: 12
    settings: {template: sst2}
  sst2-k132: {<<: *sst2, pool: 132}
  sst2-few-shot: {<<: *sst2, pool: 132, per_class: 6}
