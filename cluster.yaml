# raysearch on AWS: a CPU head, and spot workers that scale from zero. See docs/cluster.md.
# This file passes Ray's validation, but it has not been launched on AWS.
#
# Once per account, make the roles and the security group that it names:
#   aws cloudformation deploy --region us-west-2 --stack-name raysearch --template-file deploy/aws-access.yaml \
#     --capabilities CAPABILITY_NAMED_IAM --parameter-overrides SshFrom=YOUR_ADDRESS/32 Bucket=YOUR_BUCKET
# Put the group's ID in SecurityGroupIds, below. This prints it:
#   aws cloudformation describe-stacks --region us-west-2 --stack-name raysearch --query 'Stacks[0].Outputs'
# Then:
#   ray up cluster.yaml
#   raysearch doctor --cluster cluster.yaml
#   raysearch sweep DATA --cluster cluster.yaml
#   ray down cluster.yaml
cluster_name: raysearch
auth_mode: token
max_workers: 6
upscaling_speed: 2.0
# A new worker spends minutes installing, so it is worth keeping between a sweep's stages.
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  # Terminate on `ray down`: stopped instances go on costing for their disks.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # Of its 8 CPUs, half are kept for the sweeps' drivers, Ray and MLflow.
    resources: {CPU: 4}
    node_config:
      InstanceType: m7i.2xlarge
      # Ray's default image is Ubuntu 18.04, too old for PyTorch's wheels. EC2 looks this name up at each launch.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: raysearch-head}
      # Put in the ID of the group. Without one, Ray would make a group that lets SSH in from anywhere.
      SecurityGroupIds: &group [sg-REPLACE-ME]
      MetadataOptions: &metadata {HttpTokens: required}
      # Corpora, shards and results live here.
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config: &worker
      InstanceType: g5.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: raysearch-worker}
      SecurityGroupIds: *group
      MetadataOptions: *metadata
      # Remove this line for on-demand instances.
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}
  # For the families that use no GPU. A sweep never starts a GPU worker for its CPUs.
  cpu:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 16}
    node_config:
      <<: *worker
      InstanceType: m7i.4xlarge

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
  # A new instance is busy with its own updates for a while, and holds apt's locks.
  - for attempt in $(seq 30); do sudo apt-get update -qq && break; sleep 10; done
  - sudo DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -qq python3-venv
  # The image's own Python is older.
  - /usr/bin/python3 -m venv ~/uv && ~/uv/bin/pip install --quiet uv && ~/uv/bin/uv python install 3.14
  - RAYSEARCH_PYTHON=~/.local/bin/python3.14 bash ~/raysearch/deploy/node.sh install boto3
# Left out, this would be Ray's default, which installs outside the lock file.
head_setup_commands: []

head_start_ray_commands:
  - bash ~/raysearch/deploy/node.sh head
worker_start_ray_commands:
  - bash ~/raysearch/deploy/node.sh worker
