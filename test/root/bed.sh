#!/usr/bin/env bash
# bed.sh CACHE PROGRAMS COMMAND...: runs COMMAND as root on what looks like a machine of its own.
# It has its own cgroups, mounts, processes, network and /etc, and works in /run/bed. Only CACHE outlasts it.
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")

# Prints "CONTROLLERS PATH" for each cgroup v1 hierarchy that HTCondor uses.
hierarchies() {
  awk -F: '$2 ~ /(^|,)(memory|cpu|cpuacct|freezer|devices)(,|$)/ { print $2, $3 }' /proc/self/cgroup
}

clean_up() {
  local cgroup
  trap '' INT TERM HUP
  for cgroup in "${cgroups[@]}"; do
    find "$cgroup" -depth -type d -exec rmdir {} +
  done
  rm -rf --one-file-system "$work"
}

outside() {
  local cache=$1 controllers path
  if ! grep -qE '^[0-9]+:memory:' /proc/self/cgroup; then
    echo "bed.sh: the memory controller must be on cgroup v1" >&2
    exit 1
  fi
  mkdir -p "$cache"
  work=$(mktemp -d "$cache/run.XXXXXX")
  cgroups=()
  trap clean_up EXIT
  # A signal to the process group ends what runs inside. This shell stays, to clean up after it.
  trap : INT TERM HUP
  while read -r controllers path; do
    cgroups+=("$(mktemp -d "/sys/fs/cgroup/$controllers${path%/}/interlink-test.XXXXXX")")
    chmod 755 "${cgroups[-1]}"
  done < <(hierarchies)
  (
    for path in "${cgroups[@]}"; do
      echo "$BASHPID" >"$path/cgroup.procs"
    done
    exec unshare --cgroup --mount --uts --ipc --pid --kill-child --mount-proc "$0" --inside "$work" "$@"
  )
}

mount_cgroups() {
  local controllers
  mount -t tmpfs -o mode=755 cgroups /sys/fs/cgroup
  while read -r controllers _; do
    mkdir "/sys/fs/cgroup/$controllers"
    mount -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/$controllers"
  done < <(hierarchies)
  # HTCondor looks for the two under their joint name.
  [[ -e /sys/fs/cgroup/cpu,cpuacct ]] || ln -s cpu /sys/fs/cgroup/cpu,cpuacct
}

# HTCondor gives each job a /tmp and a /var/tmp of its own, so what jobs must see lies in /run/bed.
mount_directories() {
  local work=$1
  chmod 755 "$work"
  mkdir -m 1777 "$work/tmp"
  mkdir "$work/containers"
  cp -a /etc "$work/etc"
  cp -L --remove-destination /etc/hosts /etc/resolv.conf "$work/etc/"
  mount --bind "$work/etc" /etc
  mount -t tmpfs -o mode=755 run /run
  mount -t tmpfs shm /dev/shm
  mkdir /run/bed
  mount --bind "$work" /run/bed
  # podman keeps a cache here, whichever store it is given.
  mkdir -p /var/lib/containers
  mount --bind "$work/containers" /var/lib/containers
}

inside() {
  local work=$1 cache=$2 programs=$3
  shift 3
  # A copy, so that every user can run the programs and a rebuild does not disturb the run.
  install -D -t "$work/bin" "$programs"/interlink-{htcondor,pod-runner*}
  mount_cgroups
  mount_directories "$work"
  export BED_CACHE=$cache INTERLINK_PROGRAMS=/run/bed/bin TMPDIR=/run/bed/tmp HOME=/run/bed
  export PYTHONPATH=$here:$here/../e2e
  # The images come first: apt needs the machine's network.
  [[ -n ${BED_WITHOUT_IMAGES:-} ]] || flock "$cache/lock" python3 -B "$here/build_images.py"
  # This shell remains process 1, and reaps the orphans.
  unshare --net sh -ec 'ip link set lo up; exec "$@"' sh "$@"
}

if [[ $1 == --inside ]]; then
  inside "${@:2}"
else
  outside "$@"
fi
