"""Several hosts on one machine: network namespaces, each joined to a bridge by a veth pair.

The namespaces have no names and no way out. Each is held by a process that ends when this one does, however
that happens, so none is ever left behind and the machine's own network is never touched.
"""

import functools
import os
import secrets
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

SUBNET = "10.77.0"
IP = shutil.which("ip") or "/usr/sbin/ip"


class Namespace:
    def __init__(self, name: str) -> None:
        # Libraries find network devices in /sys, which shows those of the namespace that mounted it.
        script = (
            f"mount -t sysfs sysfs /sys && echo {name} > /proc/sys/kernel/hostname && echo up && exec cat"
        )
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "--uts", "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert self._holder.stdout is not None
        if (said := self._holder.stdout.readline()) != "up\n":
            self.close()
            raise OSError(f"cannot make a network namespace: {said}")
        self.pid = self._holder.pid
        self.enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", f"--wd={Path.cwd()}"]
        """Put before a command, it runs that command here."""

    def ip(self, *lines: str) -> None:
        subprocess.run([*self.enter, IP, "-batch", "-"], input="\n".join(lines), text=True, check=True)

    def close(self) -> None:
        self._holder.communicate()


class Cluster:
    """Use it in a `with` statement."""

    def __init__(self, hosts: int) -> None:
        self.secret = secrets.token_hex(16)
        self.addresses = [f"{SUBNET}.{host + 1}" for host in range(hosts)]
        self._folder = tempfile.TemporaryDirectory()
        self._switch = Namespace("switch")
        self._switch.ip("link add name bridge0 up type bridge")
        self.hosts = [Namespace(f"host{host}") for host in range(hosts)]
        for number, host in enumerate(self.hosts):
            self._switch.ip(f"link add name port{number} type veth peer name eth0 netns {host.pid}")
            self.mend(number)
            host.ip(f"address add {self.addresses[number]}/24 dev eth0", "link set lo up", "link set eth0 up")

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        for namespace in (*self.hosts, self._switch):
            namespace.close()
        self._folder.cleanup()

    def cut(self, host: int) -> None:
        """Drops the host's packets without a word to either side."""
        self._switch.ip(f"link set port{host} nomaster")

    def mend(self, host: int) -> None:
        self._switch.ip(f"link set port{host} master bridge0 up")

    def launchers(self, peerloom: str, layout: Sequence[int], port: int = 29400) -> list[list[str]]:
        """For each host, what goes before a command to run its ranks of it. They need `secret`."""
        place = ["--hosts", str(len(layout)), "--master", f"{self.addresses[0]}:{port}"]
        return [
            [
                *self.hosts[host].enter,
                peerloom,
                "run",
                *place,
                "--host-rank",
                str(host),
                "-n",
                str(ranks),
                "--",
            ]
            for host, ranks in enumerate(layout)
        ]

    def mpirun(self, program: str, layout: Sequence[int]) -> list[str]:
        """What goes before a command to run it under Open MPI, which reaches the hosts as it would by ssh."""
        agent = Path(self._folder.name) / "agent"
        cases = [
            f'{address}) shift; exec {shlex.join(host.enter)} sh -c "$*" ;;'
            for address, host in zip(self.addresses, self.hosts, strict=True)
        ]
        agent.write_text("\n".join(["#!/bin/sh", "case $1 in", *cases, "esac", "exit 1", ""]))
        agent.chmod(0o700)
        slots = ",".join(f"{self.addresses[host]}:{ranks}" for host, ranks in enumerate(layout))
        command = [*self.hosts[0].enter, program, "--allow-run-as-root", "--bind-to", "none"]
        command += ["--mca", "plm_rsh_agent", str(agent), "--mca", "plm_rsh_no_tree_spawn", "1"]
        return [*command, "--host", slots, "-n", str(sum(layout))]


@functools.cache
def why_no_cluster() -> str:
    """Empty if this process can make one."""
    if os.geteuid() != 0:
        return "network namespaces need root"
    try:
        with Cluster(1):
            return ""
    except (OSError, subprocess.CalledProcessError) as error:
        return str(error).strip()
