# The teacher `pretrained` of teachers.yaml, from 3,000 MNLI pairs.
#   python scripts/make_split.py data/mnli splits/mnli --per-class 1000 --test 1000
#   jaxst train configs/small/pretraining/xsmall.yaml
method: suppositions
model: cross-encoder/nli-deberta-v3-xsmall
labeled: splits/mnli/labeled.jsonl
test: splits/mnli/test.jsonl
out: runs/suppositions
