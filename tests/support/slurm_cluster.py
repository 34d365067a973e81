"""A real Slurm in a network namespace of its own, so that it touches no other address."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

PROGRAMS = ("ip", "munged", "mungekey", "nsenter", "sbatch", "slurmctld", "slurmd", "unshare")
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000
PartitionName=main Nodes=node Default=YES State=UP
"""
# Slurm cannot resolve its own address unless the namespace has one besides 127.0.0.1.
NETWORK = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo ready && exec cat"


def why_unavailable():
    if missing := [program for program in PROGRAMS if shutil.which(program) is None]:
        return f"Slurm is not installed here: no {', '.join(missing)}"
    if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        return "a private Slurm needs root and a network namespace"
    return None


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.2)


class Slurm:
    def __init__(self, namespace_of, configuration):
        self.enter = ["nsenter", f"--net=/proc/{namespace_of}/ns/net"]
        self.environment = os.environ | {"SLURM_CONF": str(configuration)}

    def start(self, *command, **options):
        return subprocess.Popen([*self.enter, *map(str, command)], env=self.environment, text=True, **options)

    def ask(self, *command):
        return self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).communicate()[0]

    def jobs(self, *filters):
        return self.ask("squeue", "--noheader", "--format=%j", *filters).split()


@contextmanager
def running_slurm(folder):
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=socket.gethostname(), folder=folder))
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        namespace = stack.enter_context(subprocess.Popen(["unshare", "--net", "sh", "-c", NETWORK], **pipes))
        assert namespace.stdout.readline() == b"ready\n"
        slurm = Slurm(namespace.pid, folder / "slurm.conf")

        def daemon(*command):
            log = stack.enter_context((folder / f"{command[0]}.log").open("w"))
            stack.callback(stack.enter_context(slurm.start(*command, stdout=log, stderr=log)).terminate)

        subprocess.run(["mungekey", "--create", f"--keyfile={folder}/munge.key-file"], check=True)
        files = [
            f"--{name}={folder}/munge.{name}" for name in ("socket", "key-file", "pid-file", "seed-file")
        ]
        daemon("munged", "--foreground", "--force", *files)
        until((folder / "munge.socket").exists)
        daemon("slurmctld", "-D")
        until(lambda: "is UP" in slurm.ask("scontrol", "ping"))
        daemon("slurmd", "-D", "-N", "node")
        until(lambda: "idle" in slurm.ask("sinfo", "--noheader", "--format=%T").split())
        try:
            yield slurm
        finally:
            slurm.ask("scancel", "--user=root")
            until(lambda: not slurm.jobs())
