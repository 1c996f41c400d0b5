"""Starts a job, and collects what its processes report."""

import json
import os
import socket
import subprocess
import sys

from checkout import ROOT

LOOPBACK_ONLY = {
    "JAX_PLATFORMS": "pinion",  # JAX's CPU backend would listen on the host's own address.
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_NET": "Socket",
    "NCCL_NET_PLUGIN": "none",
    "NCCL_IB_DISABLE": "1",
    "NCCL_RAS_ENABLE": "0",
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launch(folder, devices, scenes, *, seconds=300, **variables):
    """Each process has as many devices as `devices` says, and plays the scenes of scenes.py.

    Returns for each its exit status and what each scene gave.
    """
    address, children = f"127.0.0.1:{free_port()}", []
    for process, count in enumerate(devices):
        # NCCL lets two processes use one GPU only if they stand for different machines.
        own = {"PINION_DEVICES": str(count), "NCCL_HOSTID": f"host{process}"}
        arguments = [folder, address, str(len(devices)), str(process), *scenes]
        with (folder / f"{process}.log").open("w") as log:
            children.append(
                subprocess.Popen(
                    [sys.executable, "-m", "tests.cluster.scenes", *arguments],
                    cwd=ROOT,
                    env=os.environ | LOOPBACK_ONLY | own | variables,
                    stdout=log,
                    stderr=subprocess.STDOUT,
                )
            )
    try:
        statuses = [child.wait(seconds) for child in children]
    finally:
        for process, child in enumerate(children):
            child.kill()
            child.wait()
            print(f"== process {process}\n{(folder / f'{process}.log').read_text()}")
    return [
        {"status": status}
        | {f.stem: json.loads(f.read_text()) for f in folder.glob(f"*.{process}")}
        for process, status in enumerate(statuses)
    ]
