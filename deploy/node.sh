#!/usr/bin/env bash
# What every node runs, on AWS and on one's own machines alike.
#   node.sh install            this checkout, at the locked versions, into a virtual environment
#   node.sh head [OPTION...]   start Ray's head and MLflow; options go to `ray start`
#   node.sh worker [OPTION...] join the head at $RAY_HEAD_IP
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
venv=${RAYSEARCH_VENV:-$HOME/raysearch-venv}
export PATH=$venv/bin:$PATH
export RAYSEARCH_WORKDIR=${RAYSEARCH_WORKDIR:-$HOME/raysearch-runs}

export MLFLOW_DISABLE_TELEMETRY=true RAY_USAGE_STATS_ENABLED=0
# Even with statistics off Ray sends one report. With no scheme in this URL, it fails before any connection.
export RAY_USAGE_STATS_REPORT_URL=disabled
# Ray's launcher sets this to 1, which would hold a trial to one thread however many CPUs it is given.
unset OMP_NUM_THREADS

start_ray() {
    ray stop
    ulimit -n 65536 2>/dev/null || ulimit -n "$(ulimit -Hn)"
    ray start --disable-usage-stats "$@"
}

case ${1:-} in
install)
    [ -x "$venv/bin/pip" ] || "${RAYSEARCH_PYTHON:-python3.14}" -m venv "$venv"
    pip install --quiet --constraint "$checkout/requirements.lock" "$checkout[pretrained]" "${@:2}"
    # `ray down`, `ray exec` and `ray attach` look for `ray` in a login shell.
    line="export PATH=$(printf %q "$venv")/bin:\$PATH"
    grep -qsxF "$line" ~/.bashrc || echo "$line" >>~/.bashrc
    ;;
head)
    mkdir -p "$RAYSEARCH_WORKDIR"
    # The second autoscaler starts only one worker of the `local` provider's list.
    RAY_enable_autoscaler_v2=0 start_ray --head --port=6379 --dashboard-host=127.0.0.1 --dashboard-port=8265 \
        --autoscaling-config="$HOME/ray_bootstrap_config.yaml" "${@:2}"
    # As a Ray job, the server has its log in the dashboard and ends with `ray down`.
    ray job submit --address http://127.0.0.1:8265 --submission-id mlflow --no-wait -- \
        env MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false mlflow server --host 127.0.0.1 --port 5000 --workers 1 \
        --no-serve-artifacts --backend-store-uri "sqlite:///$RAYSEARCH_WORKDIR/mlflow.db" \
        --default-artifact-root "$RAYSEARCH_WORKDIR/mlflow-artifacts" >/dev/null
    # The server creates the database, and a sweep must not try to do so at the same time.
    for _ in $(seq 180); do
        (exec 3<>/dev/tcp/127.0.0.1/5000) 2>/dev/null && exit
        sleep 1
    done
    echo "MLflow did not start. See: ray job logs mlflow" >&2
    exit 1
    ;;
worker)
    start_ray --address="$RAY_HEAD_IP:6379" "${@:2}"
    ;;
*)
    echo "usage: node.sh install|head|worker" >&2
    exit 2
    ;;
esac
