#!/usr/bin/env bash
# Installs this checkout on every host of a Cloud TPU slice, and starts one run on all of them.
#
#   scripts/launch_tpu_pod.sh TPU_NAME ZONE [jaxst train arguments] --out gs://BUCKET/RUN
#
# The hosts get the committed files, so a config in configs/ can be named as it is here. Data must
# be a hub name, or a path that every host has. After a preemption, run the same command again.
# The run outlives this script and its ssh connections. Each host logs to ~/jaxst/train.log.
set -euo pipefail

if [ $# -lt 3 ]; then
  sed -n '2,8s/^# \{0,1\}//p' "$0" >&2
  exit 2
fi
tpu=$1 zone=$2
shift 2

staging=$(mktemp -d)
trap 'rm -r "$staging"' EXIT
git -C "$(dirname "$0")/.." archive --prefix=jaxst/ --output "$staging/jaxst.tar" HEAD

on() {
  gcloud compute tpus tpu-vm ssh "$tpu" --zone "$zone" --worker "$1" --command "$2"
}

gcloud compute tpus tpu-vm scp "$staging/jaxst.tar" "$tpu:" --zone "$zone" --worker all
# The TPU image has Python 3.10, so uv fetches a newer one. No host starts before all are ready.
on all "
  set -e
  flock --nonblock jaxst.lock true || { echo 'A run is still going on this host.' >&2; exit 1; }
  tar -xf jaxst.tar && cd jaxst
  python3 -m pip install --quiet --user uv
  python3 -m uv venv --quiet --allow-existing --python ${PYTHON:-3.11} .venv
  python3 -m uv pip install --quiet --python .venv -c constraints.txt '.[tpu]'"
on all "
  cd jaxst
  setsid --fork flock --nonblock ../jaxst.lock \
    .venv/bin/jaxst train $(printf '%q ' "$@") --compute.distributed true \
    </dev/null >train.log 2>&1"

echo "The run has started. To follow it:"
echo "  gcloud compute tpus tpu-vm ssh $tpu --zone $zone --worker all --command 'tail -f jaxst/train.log'"
