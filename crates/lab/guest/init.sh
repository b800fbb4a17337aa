#!/run/ringfence/bin/busybox sh
# shellcheck shell=dash disable=SC2154
# The guest's first process: moves to a read-only view of the host's files.
# If a step fails, the kernel panics, with the reason just above on the console.
set -e
home=/run/ringfence
export PATH=$home/applets
$home/bin/busybox mkdir -p /proc /host
$home/bin/busybox mount -t proc proc /proc
$home/bin/busybox --install -s $home/applets
# shellcheck source=/dev/null
. $home/settings

for module in $support; do
	insmod "$home/modules/$module.ko"
done

transport=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "ro,cache=loose,$transport" host /host
mount -t tmpfs -o mode=755 run /host/run
mount -t sysfs sys /host/sys
mount -t devtmpfs dev /host/dev
mkdir /host/dev/pts /host/dev/shm
mount -t devpts devpts /host/dev/pts
mount -t tmpfs shm /host/dev/shm
ln -s /proc/self/fd /host/dev/fd
ln -s fd/0 /host/dev/stdin
ln -s fd/1 /host/dev/stdout
ln -s fd/2 /host/dev/stderr
cp -a $home /host/run

# /tmp shows the host's files too, and what is written to it stays in the guest.
layers=/host$home/tmp
mkdir -p $layers/work
mkdir -m 1777 $layers/upper
mount -t overlay -o lowerdir=/host/tmp,upperdir=$layers/upper,workdir=$layers/work tmp /host/tmp

if [ -n "$out" ]; then
	mkdir -p "/host$out"
	mount -t 9p -o "$transport" out "/host$out"
fi

mount -t proc proc /host/proc
exec switch_root /host $home/session
