# shellcheck shell=bash
# The environment behind ./dev: Debian 13's packages, Apptainer, and an ordinary user.
# `enter_environment ARGS` provides them and runs ./dev ARGS again inside. Only test-root stays root there.

: "${checkout:?}"
if [[ $EUID == 0 ]]; then
  cache=${INTERLINK_DEV_CACHE:-/var/cache/interlink-htcondor-dev}
  as_root=()
else
  cache=${INTERLINK_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/interlink-htcondor-dev}
  as_root=(sudo --preserve-env)
fi
root=$cache/debian13
own_account=23617
system_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

say() { echo "dev: $*" >&2; }

on_debian13() { grep -qx 'VERSION_CODENAME=trixie' /etc/os-release; }

asks_for_kubernetes() { [[ " $* " == *" --kubernetes "* ]]; }

# The groups of docker/packages.txt that a command of ./dev needs.
groups_for() {
  local groups="build runtime pool sample"
  [[ $1 != test-root || ${2:-} != --quick ]] || { echo "$groups test quick" && return; }
  [[ $1 != test-root || ${2:-} != --guest ]] || { echo "$groups test guest" && return; }
  case $1 in
    run | build) asks_for_kubernetes "$@" && echo "$groups cluster" || echo "$groups" ;;
    bench) echo "$groups package test bench" ;;
    package) echo "$groups cross package" ;;
    test-root) echo "$groups cross package test root guest" ;;
    *) echo "$groups package test" ;;
  esac
}

# Those of $wanted_groups.
missing_packages() {
  local status=$1/var/lib/dpkg/status
  awk -v wanted=" $wanted_groups " '
    NR == FNR { if ($1 == "Package:") name = $2; if ($0 == "Status: install ok installed") have[name]; next }
    /^#/ || $1 in have { next }
    { for (at = 2; at <= NF; at++) if (index(wanted, " " $at " ")) { print $1; next } }
  ' "$status" "$checkout/docker/packages.txt"
}

# install_packages PREFIX [WRAPPER...]: HTCondor and nginx are wanted as programs, not as services.
install_packages() {
  local prefix=$1 missing options=()
  shift
  mapfile -t missing < <(missing_packages "$prefix")
  ((${#missing[@]})) || return 0
  # Our own root can be made again, so dpkg need not flush each file to the disk there.
  [[ -z $prefix ]] || options=(-o Dpkg::Options::=--force-unsafe-io)
  say "installing with apt${prefix:+ into $prefix}: ${missing[*]}"
  # shellcheck disable=SC2016
  "${as_root[@]}" "$@" env PATH="$system_path" DEBIAN_FRONTEND=noninteractive LC_ALL=C TMPDIR=/tmp sh -ec '
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
      printf "#!/bin/sh\nexit 101\n" >$policy && chmod +x $policy && trap "rm $policy" EXIT
    fi
    apt-get -qq update
    apt-get -qq install -y --no-install-recommends "$@"' sh "${options[@]}" "${missing[@]}" >"$cache/apt.log" 2>&1 ||
    { tail -n 20 "$cache/apt.log" >&2 && exit 1; }
}

make_root() {
  [[ ! -e $root/.complete ]] || return 0
  say "this is not Debian 13: making a Debian 13 root in $root (about 3 GB; needs root)"
  if ! PATH=$PATH:$system_path command -v debootstrap >/dev/null; then
    say "installing debootstrap"
    if command -v apt-get >/dev/null; then
      "${as_root[@]}" apt-get -qq update >&2 || true
      "${as_root[@]}" apt-get -qq install -y debootstrap >&2
    elif command -v dnf >/dev/null; then
      "${as_root[@]}" dnf install -y debootstrap >&2
    else
      say "install debootstrap, then try again" && exit 1
    fi
  fi
  "${as_root[@]}" rm -rf --one-file-system "$root"
  "${as_root[@]}" debootstrap --variant=minbase trixie "$root" >"$cache/debootstrap.log" 2>&1 ||
    { tail "$cache/debootstrap.log" >&2 && exit 1; }
  "${as_root[@]}" touch "$root/.complete"
}

# conda_package NAME PACKAGE...: installs from conda-forge into the cache, once.
conda_package() {
  local prefix=$cache/$1 tool
  shift
  [[ $(cat "$prefix/.complete" 2>/dev/null) != "$*" ]] || return 0
  tool=$(command -v micromamba || command -v mamba || command -v conda) ||
    { say "cannot get $* from conda-forge: micromamba, mamba or conda is needed" && return 1; }
  say "installing $* from conda-forge into $prefix"
  rm -rf "$prefix"
  MAMBA_ROOT_PREFIX=$cache/mamba "$tool" create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2 ||
    { say "conda-forge did not deliver $*" && return 1; }
  echo "$*" >"$prefix/.complete"
}

# Prints the prefix of an Apptainer or Singularity on PATH, if it is one that will be visible inside.
own_runtime_prefix() {
  local runtime prefix
  runtime=$(command -v apptainer || command -v singularity) || return 1
  prefix=$(dirname "$(dirname "$(readlink -f "$runtime")")")
  on_debian13 || [[ $prefix != /usr && $prefix != / ]] || return 1
  echo "$prefix"
}

# Installs what a command of ./dev needs from conda-forge. It needs nothing of Debian's packages.
fetch_tools() {
  own_runtime_prefix >/dev/null || conda_package apptainer apptainer ||
    say "going on without Apptainer: only host-mode pods can run"
  if [[ $1 == test* || $1 == format || $1 == bench ]] || asks_for_kubernetes "$@"; then
    conda_package checkers ruff coredns etcd kubernetes-server kubernetes-client kubernetes-helm || true
  fi
  [[ $1 != test ]] || conda_package htcondor25 htcondor-utils=25 || true
}

# Sets tool_path and tool_mounts.
locate_tools() {
  local prefix
  tool_path=$system_path
  tool_mounts=()
  if prefix=$(own_runtime_prefix); then
    tool_path+=:$prefix/bin
    tool_mounts+=("$prefix")
  elif [[ -e $cache/apptainer/.complete ]]; then
    tool_path+=:$cache/apptainer/bin
  fi
  tool_path+=:$cache/checkers/bin
  [[ -z ${INTERLINK_CHART:-} ]] || tool_mounts+=("$INTERLINK_CHART")
  [[ -z ${INTERLINK_BIN:-} ]] || tool_mounts+=("$INTERLINK_BIN")
  [[ ! -d ${INTERLINK_PROGRAMS:-} ]] || tool_mounts+=("$(realpath "$INTERLINK_PROGRAMS")")
}

# Sets uid and gid. HTCondor takes no jobs from root, so root works as the account interlink-dev.
provide_user() {
  local prefix=$1
  uid=$EUID gid=$(id -g)
  [[ $EUID != 0 ]] || uid=$own_account gid=$own_account
  if { [[ -n $prefix || $EUID == 0 ]]; } && ! cut -d: -f3 "$prefix/etc/passwd" | grep -qx "$uid"; then
    say "adding the account interlink-dev to $prefix/etc/passwd"
    echo "interlink-dev:x:$uid:$gid::$cache/home:/bin/bash" | "${as_root[@]}" tee -a "$prefix/etc/passwd" >/dev/null
    echo "interlink-dev:x:$gid:" | "${as_root[@]}" tee -a "$prefix/etc/group" >/dev/null
  fi
  mkdir -p "$cache/home" "$cache/ccache" "$checkout/build"
  chown "$uid:$gid" "$cache/home" "$cache/ccache" "$checkout/build"
}

# Prints the first part of the checkout that interlink-dev cannot read. In a Debian root, the directories above do not count.
first_unreadable() {
  local as_account=(setpriv --reuid "$own_account" --regid "$own_account" --clear-groups) top=$checkout
  cd "$checkout" || return
  on_debian13 || top=.
  "${as_account[@]}" test -r "$top/dev" || { echo "$checkout" && return; }
  "${as_account[@]}" find CHANGELOG.md CMakeLists.txt app cmake conf docker docs lib test ! -readable -print -quit 2>/dev/null || true
}

check_readable() {
  local path
  path=$(first_unreadable)
  [[ -n $path ]] || return 0
  say "HTCondor takes no jobs from root, so root works as the account interlink-dev, and that cannot read $path"
  say "run 'chmod -R a+rX $checkout' and let others pass the directories above it, or run ./dev as an ordinary user"
  exit 1
}

# Runs as root in a new mount namespace: pivot ROOT DIRECTORY MOUNT... -- COMMAND...
# It is pivot_root because the kernel denies user namespaces, which Apptainer needs, in a chroot.
pivot() {
  local root=$1 directory=$2 path
  shift 2
  mount --bind "$root" "$root"
  cp -L /etc/hosts /etc/resolv.conf "$root/etc/"
  while path=$1 && shift && [[ $path != -- ]]; do
    mkdir -p "$root$path"
    mount --rbind "$path" "$root$path"
  done
  mkdir -p "$root/.host"
  cd "$root" && pivot_root . .host
  hash -r
  /usr/bin/umount -l /.host
  cd "$directory" 2>/dev/null || true
  exec "$@"
}

# Whether a command of ./dev runs network agents, on a machine that keeps /dev/net/tun from ordinary users.
needs_own_tun() {
  [[ $1 == test || $1 == bench || $1 == shell ]] || asks_for_kubernetes "$@" || return 1
  [[ -c /dev/net/tun && $(stat -c %A /dev/net/tun) != *rw? ]]
}

# Runs as root in a new mount namespace, which alone sees the result: provide_tun UID
# Without privilege, the user can make devices with it only in network namespaces of their own.
provide_tun() {
  mount -t tmpfs -o mode=755 tun /dev/net && mknod -m 600 /dev/net/tun c 10 200 && chown "$1" /dev/net/tun ||
    echo "dev: going on without /dev/net/tun, which the cluster's network needs" >&2
}

enter_environment() {
  local prefix="" wanted_groups fetching parent mounts command in_private_mounts set_up=""
  if [[ $1 == test-root && $EUID != 0 ]]; then
    say "test-root runs HTCondor as root: use sudo ./dev test-root" && exit 1
  fi
  [[ $EUID != 0 || $1 == format ]] || check_readable
  wanted_groups=$(groups_for "$@")
  umask 022
  mkdir -p "$cache"
  exec 9>"$cache/lock" && flock 9
  fetch_tools "$@" &
  fetching=$!
  if on_debian13; then
    install_packages ""
  else
    prefix=$root
    make_root
    install_packages "$root" unshare --mount --pid --fork --root "$root" --mount-proc
  fi
  wait "$fetching"
  locate_tools
  provide_user "$prefix"
  # The account interlink-dev can write only to build/.
  [[ $1 != format || $EUID != 0 ]] || read -r uid gid < <(stat -c '%u %g' "$checkout")
  exec 9>&-

  command=(/usr/bin/env -u PYTHONPATH -u PYTHONHOME INTERLINK_DEV_INSIDE=1 PATH="$tool_path" HOME="$cache/home"
    HTCONDOR_25="$cache/htcondor25/bin" LANG=C.UTF-8 LC_ALL=C.UTF-8 TMPDIR=/tmp
    CCACHE_DIR="$cache/ccache" CCACHE_BASEDIR="$checkout" CCACHE_DEPEND=1
    "CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime" bash "$checkout/dev" "$@")
  if [[ $1 != test-root ]] && [[ $EUID == 0 || -n $prefix ]]; then
    command=(/usr/bin/setpriv --reuid "$uid" --regid "$gid" --clear-groups "${command[@]}")
  fi
  in_private_mounts=("${as_root[@]}" env PATH="$system_path" unshare --mount --propagation private)
  if needs_own_tun "$@"; then
    set_up="$(declare -f provide_tun); provide_tun $uid;"
  fi
  if [[ -z $prefix ]]; then
    # Root in a container may have no right to a mount namespace.
    if [[ -z $set_up || $EUID != 0 ]] || ! "${in_private_mounts[@]}" true 2>/dev/null; then
      exec "${command[@]}"
    fi
    exec "${in_private_mounts[@]}" bash -ec "$set_up exec \"\$@\"" dev "${command[@]}"
  fi

  # A parent directory that the ordinary user could not enter is left out, as is the file system's root.
  parent=$(dirname "$checkout")
  [[ $parent != / && ($EUID != 0 || $(stat -c %A "$parent") == *[xt]) ]] || parent=$checkout
  mounts=(/dev /proc /sys /tmp "$parent" "$cache" "${tool_mounts[@]}")
  exec "${in_private_mounts[@]}" \
    bash -ec "$set_up $(declare -f pivot); pivot \"\$@\"" dev "$root" "$PWD" "${mounts[@]}" -- "${command[@]}"
}
