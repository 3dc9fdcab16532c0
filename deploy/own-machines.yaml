# raysearch on machines that you can reach by SSH: see docs/cluster.md.
#   ray up deploy/own-machines.yaml
#   raysearch sweep DATA --cluster deploy/own-machines.yaml
# Each needs Linux, rsync, and Python 3.14 with venv. The head must be able to reach the workers by SSH.
# Ray's nodes talk to each other on many ports: let nothing but SSH in from outside their network.
cluster_name: raysearch
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]
  # external_head_ip: 203.0.113.5  # if you reach the head by another address than the workers do

auth:
  ssh_user: ubuntu
  # `ray up` copies this key to the head, so make one for the cluster alone, with no passphrase.
  ssh_private_key: ~/.ssh/raysearch

# Paths on the right are relative to where `ray up` runs: the root of the checkout.
file_mounts:
  ~/raysearch/pyproject.toml: pyproject.toml
  ~/raysearch/README.md: README.md
  ~/raysearch/requirements.lock: requirements.lock
  ~/raysearch/raysearch: raysearch
  ~/raysearch/search_spaces: search_spaces
  ~/raysearch/deploy: deploy
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - bash ~/raysearch/deploy/node.sh install

head_start_ray_commands:
  - bash ~/raysearch/deploy/node.sh head
worker_start_ray_commands:
  - bash ~/raysearch/deploy/node.sh worker
