# Starts a private two-node Slurm on loopback, for the tests. Needs root, and Debian's slurm-wlm and munge.
#
#     source tests/study/start_slurm.sh    # again, it starts afresh
#     bash tests/study/start_slurm.sh stop
#
# The tests submit only to the cluster that RFSEG_TEST_SLURM_CONF names, and nothing else sets it.

_rfseg_slurm_home="${RFSEG_TEST_SLURM_HOME:-/run/rfseg-test-slurm}"

_rfseg_stop_slurm() (
    for file in "$_rfseg_slurm_home"/*.pid; do
        [ -f "$file" ] || continue
        pid=$(cat "$file")
        # After a restart the number may belong to another process.
        ours() { grep -qsaF "$_rfseg_slurm_home" "/proc/$pid/cmdline"; }
        if ours; then kill "$pid"; fi
        for _ in $(seq 100); do
            ours || break
            sleep 0.1
        done
        rm -f "$file"
    done
)

_rfseg_start_slurm() (
    home=$_rfseg_slurm_home
    export PATH="$PATH:/usr/sbin" SLURM_CONF="$home/slurm.conf"
    _rfseg_stop_slurm
    rm -rf "$home/state" "$home"/spool-*
    mkdir -p "$home/state" "$home/spool-node1" "$home/spool-node2" || exit
    chmod 755 "$home"
    (umask 077 && head -c 128 /dev/urandom >"$home/munge.key")
    host=$(hostname -s)
    cat >"$SLURM_CONF" <<CONF
ClusterName=rfseg-test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$home/munge.socket
SlurmUser=root
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool-%n
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd-%n.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd-%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=100000
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=node1 NodeHostname=$host NodeAddr=127.0.0.1 Port=16818 CPUs=2 RealMemory=8000
NodeName=node2 NodeHostname=$host NodeAddr=127.0.0.1 Port=16819 CPUs=2 RealMemory=8000
PartitionName=debug Nodes=ALL Default=YES PriorityTier=1
PartitionName=scavenge Nodes=ALL PriorityTier=1 PreemptMode=CANCEL GraceTime=60
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
CONF
    munged --key-file="$home/munge.key" --socket="$home/munge.socket" --pid-file="$home/munged.pid" \
        --log-file="$home/munged.log" --seed-file="$home/munged.seed" &&
        slurmctld -c -f "$SLURM_CONF" &&
        slurmd -N node1 -f "$SLURM_CONF" &&
        slurmd -N node2 -f "$SLURM_CONF" || exit
    for _ in $(seq 150); do
        [ "$(sinfo --noheader --partition=debug --format='%D %t')" = "2 idle" ] && exit
        sleep 0.2
    done
    echo "Slurm did not start. Its logs are in $home." >&2
    exit 1
)

if [ "${BASH_SOURCE[0]}" = "$0" ] && [ "${1:-}" = stop ]; then
    _rfseg_stop_slurm
elif _rfseg_start_slurm; then
    export SLURM_CONF="$_rfseg_slurm_home/slurm.conf"
    export RFSEG_TEST_SLURM_CONF="$SLURM_CONF"
else
    false
fi
