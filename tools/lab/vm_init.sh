#!/busybox sh
# shellcheck shell=dash
# The virtual machine's first process: mounts the host's files under an overlay and starts the job.
set -eu

/busybox mkdir -p /bin /dev /proc /host /changes /new
/busybox --install -s /bin
mount -t proc proc /proc
mount -t devtmpfs dev /dev
for module in /*.module; do insmod "$module"; done

transport=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$transport,ro,cache=loose" host /host
mount -t tmpfs -o mode=755 changes /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work root /new

mount -t sysfs sys /new/sys
mount -t cgroup2 cgroup /new/sys/fs/cgroup
mount -t tmpfs -o mode=755 run /new/run
mkdir -p /new/run/vm /new/run/lock /new/usr/lib/modules /dev/pts /dev/shm
mount -t 9p -o "$transport" exchange /new/run/vm
mount --bind /modules/ /new/usr/lib/modules
mount -t devpts pts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr

hostname localhost
ip link set lo up
echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
ip link set eth0 up
ip address add 192.0.2.10/24 dev eth0
ip address add 2001:db8::10/64 dev eth0

# Leaves systemd nothing to start but its journal, its bus and the job.
prepare_systemd() {
    local units=/new/usr/lib/systemd/system folder
    for folder in /new/etc/systemd/system "$units"-generators "$units"/*.target.wants; do
        mount -t tmpfs -o mode=755 empty "$folder"
    done
    rm -f /new/.dockerenv /new/etc/fstab /new/etc/machine-id
    # Without an identity this would be a first boot, which enables every service.
    tr -d - </proc/sys/kernel/random/uuid >/new/etc/machine-id
    cat >/new/etc/systemd/system/default.target <<END
[Unit]
Wants=job.service
END
    cat >/new/etc/systemd/system/job.service <<END
[Unit]
Wants=systemd-journald.service dbus.socket
After=systemd-journald.service dbus.socket
[Service]
ExecStart=/bin/sh /run/vm/job
TasksMax=infinity
END
}

mount --move /dev /new/dev
if [ -e /new/run/vm/systemd ]; then
    prepare_systemd
    set -- /lib/systemd/systemd
else
    # The outer shell stays, to reap orphans.
    set -- /bin/sh -c '/bin/sh /run/vm/job; exit'
fi
mount --move /proc /new/proc
exec switch_root /new "$@"
