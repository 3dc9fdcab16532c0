#!/usr/bin/env bash
# Four machines on one: a laptop (this script, as process 1 of fresh namespaces), a head and two workers.
# They share a bridge with no route out, and no disk but what they cannot write to.
#   rack.sh ROOT READ_ONLY_FOLDER...     ROOT/MACHINE becomes that machine's /tmp, with its home in /tmp/home
# Prints "ready", and ends, taking every process with it, when its standard input closes.
set -euo pipefail
[ $$ = 1 ] || { echo "rack.sh must be process 1 of its own namespaces" >&2; exit 2; }

take_private_disk() {
    local machine=$1 folder
    shift
    hostname "$machine"
    for folder in "$@"; do
        if [[ $folder = /tmp/* ]]; then
            mkdir -p "$root/$machine/${folder#/tmp/}"
            mount --rbind "$folder" "$root/$machine/${folder#/tmp/}"
        fi
    done
    mount -t tmpfs tmpfs /run
    mount -t tmpfs tmpfs /dev/shm
    mount --rbind "$root/$machine" /tmp
}

if [ "$1" = --node ]; then
    root=$2 machine=$3 address=$4
    take_private_disk "$machine" "${@:5}"
    touch /tmp/unplugged
    until ip link show "in-$machine" &>/dev/null; do sleep 0.05; done
    ip address add "$address/24" dev "in-$machine"
    ip link set "in-$machine" up
    ip link set lo up
    mkdir /run/sshd
    "$(command -v sshd)" -f /dev/null -h /tmp/host_key -E /tmp/sshd.log -o StrictModes=no -o PermitRootLogin=yes
    touch /tmp/up
    # Process 1 must stay, and collect its orphans.
    while :; do sleep 3600 & wait; done
fi

root=$1
shift
declare -A addresses=([head]=192.0.2.10 [worker1]=192.0.2.11 [worker2]=192.0.2.12)

for folder in "$@"; do
    mount --rbind "$folder" "$folder"
    mount -o remount,bind,ro "$folder"
done
{ echo 'root:*:0:0::/tmp/home:/bin/bash'; grep -v '^root:' /etc/passwd; } >"$root/passwd"
echo 'root:*:::::::' >"$root/shadow"
echo 'nameserver 127.0.0.1' >"$root/resolv.conf"
printf '127.0.0.1 localhost\n192.0.2.1 laptop\n' >"$root/hosts"
for machine in "${!addresses[@]}"; do echo "${addresses[$machine]} $machine" >>"$root/hosts"; done
for file in passwd shadow resolv.conf hosts; do mount --bind "$root/$file" "/etc/$file"; done

ip link set lo up
ip link add rack type bridge
ip address add 192.0.2.1/24 dev rack
ip link set rack up
mkdir -p "$root/laptop/home/.ssh"
ssh-keygen -q -t ed25519 -N '' -f "$root/laptop/home/.ssh/raysearch"

for machine in "${!addresses[@]}"; do
    home=$root/$machine/home
    mkdir -p "$home/.ssh"
    cp "$root/laptop/home/.ssh/raysearch.pub" "$home/.ssh/authorized_keys"
    ssh-keygen -q -t ed25519 -N '' -f "$root/$machine/host_key"
    printf 'export RAYSEARCH_VENV=%q PATH=%q AWS_EC2_METADATA_DISABLED=true HF_HUB_OFFLINE=1\n' \
        "$RAYSEARCH_VENV" "$PATH" >"$home/.bashrc"
    # `ray stop` kills by name, so each node needs a process table of its own.
    unshare --net --pid --mount --uts --ipc --fork --kill-child --mount-proc \
        bash "$0" --node "$root" "$machine" "${addresses[$machine]}" "$@" </dev/null >&2 &
    echo $! >"$root/laptop/$machine.pid"
    until [ -e "$root/$machine/unplugged" ]; do kill -0 $!; sleep 0.05; done
    ip link add "to-$machine" type veth peer name "in-$machine" netns $!
    ip link set "to-$machine" master rack up
    until [ -e "$root/$machine/up" ]; do kill -0 $!; sleep 0.05; done
done

take_private_disk laptop "$@"
echo ready
while read -r _; do :; done
