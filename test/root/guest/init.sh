#!/busybox sh
# shellcheck shell=sh
# The guest's process 1: it mounts what a machine with systemd has, runs /command, and switches off.
set -e
/busybox mkdir -p /bin /dev /proc /host /disk /new
/busybox --install -s /bin
export PATH=/bin:/sbin:/usr/bin:/usr/sbin
mount -t proc proc /proc
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done

mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t ext4 /dev/vda /disk
mkdir /disk/upper /disk/work /disk/bed
mkdir -m 1777 /disk/bed/tmp /disk/tmp
mount -t overlay -o lowerdir=/host,upperdir=/disk/upper,workdir=/disk/work root /new

mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t cgroup2 -o nsdelegate cgroup2 /new/sys/fs/cgroup
mount -t devtmpfs dev /new/dev
mkdir /new/dev/pts /new/dev/shm
mount -t devpts pts /new/dev/pts
mount -t tmpfs shm /new/dev/shm
mount -t tmpfs -o mode=755 run /new/run
# HTCondor gives each job a /tmp of its own, so what jobs must see lies in /run/bed.
mkdir /new/run/bed
mount --bind /disk/bed /new/run/bed
mount --bind /disk/tmp /new/tmp
ln -s /proc/self/fd /new/dev/fd
ln -s /proc/self/fd/0 /new/dev/stdin
ln -s /proc/self/fd/1 /new/dev/stdout
ln -s /proc/self/fd/2 /new/dev/stderr
chmod 666 /new/dev/fuse /new/dev/net/tun
ip link set lo up
hostname guest

# HTCondor makes the jobs' cgroups beside its own.
mkdir -p /new/sys/fs/cgroup/services/tests
for cgroup in . services; do echo +cpu +io +memory +pids >"/new/sys/fs/cgroup/$cgroup/cgroup.subtree_control"; done
echo $$ >/new/sys/fs/cgroup/services/tests/cgroup.procs

cp /busybox /command /new/run/
exec switch_root /new /bin/sh -c 'sh <>/dev/ttyS2 >&0 2>&0 & sh /run/command; /run/busybox poweroff -f'
