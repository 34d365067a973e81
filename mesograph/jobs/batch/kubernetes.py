"""Runs a job on Kubernetes, as a DaskJob of the Dask operator."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import PurePosixPath
from typing import Any

import yaml
from dask.utils import parse_bytes
lazy from distributed import Client

from mesograph.errors import InputError, RunError
from mesograph.jobs.batch.job_file import LATEST, PATH_OPTIONS, JobFile, Kubernetes
from mesograph.jobs.batch.waiting import await_workers

PORT = 8786
# Of the 63 characters allowed, the operator adds 26 to name a worker, the date takes 9, and the suffix 7.
LONGEST_NAME = 21
PRIVATE = {"mesograph/network": "private"}  # the operator puts a DaskJob's labels on all its pods


def manifest(job: JobFile, kubernetes: Kubernetes, name: str, day: date) -> str:
    if not _mounted(job.directory, kubernetes):
        job = job.model_copy(update={"directory": "."})
    _check_reachable(job, kubernetes, day)
    name = _submission_name(name, job, day)

    # Kubernetes would expand $(NAME) in an argument. Doubled, a dollar sign stands for itself.
    arguments = [argument.replace("$", "$$") for argument in job.run_arguments(day, "kubernetes")]
    runner = _pod(kubernetes, "runner", ["mesograph", *arguments], 1, kubernetes.driver_memory)

    work = ["dask", "worker", "--name", "$(DASK_WORKER_NAME)", "--nthreads", str(kubernetes.threads)]
    work += ["--memory-limit", kubernetes.memory, "--no-dashboard"]
    worker = _pod(kubernetes, "worker", work, kubernetes.threads, kubernetes.memory)

    schedule = ["dask", "scheduler", "--port", str(PORT), "--dashboard-address", "127.0.0.1:8787"]
    scheduler = _pod(kubernetes, "scheduler", schedule, 1, kubernetes.driver_memory)
    scheduler["containers"][0] |= {
        "ports": [{"name": "tcp-comm", "containerPort": PORT, "protocol": "TCP"}],
        "readinessProbe": {"tcpSocket": {"port": "tcp-comm"}},
    }
    service = {
        "type": "ClusterIP",
        "selector": {"dask.org/cluster-name": name, "dask.org/component": "scheduler"},
        "ports": [{"name": "tcp-comm", "protocol": "TCP", "port": PORT, "targetPort": "tcp-comm"}],
    }
    cluster = {
        "worker": {"replicas": kubernetes.workers, "spec": worker},
        "scheduler": {"spec": scheduler, "service": service},
    }
    labels = dict(PRIVATE) if kubernetes.network_policy else None
    document = {
        "apiVersion": "kubernetes.dask.org/v1",
        "kind": "DaskJob",
        "metadata": _present(name=name, namespace=kubernetes.namespace, labels=labels),
        "spec": {"job": {"spec": {**runner, "restartPolicy": "Never"}}, "cluster": {"spec": cluster}},
    }
    documents = [_network_policy(kubernetes), document] if labels else [document]
    return str(yaml.safe_dump_all(documents, sort_keys=False, width=110))


def _network_policy(kubernetes: Kubernetes) -> dict[str, Any]:
    """Dask has no login: any pod that reached it could run code beside the job's secrets.

    One policy serves a namespace. Whoever can start a pod there can read those secrets anyway.
    """
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": _present(name="mesograph", namespace=kubernetes.namespace),
        "spec": {
            "podSelector": {"matchLabels": dict(PRIVATE)},
            "policyTypes": ["Ingress"],
            "ingress": [{"from": [{"podSelector": {"matchLabels": dict(PRIVATE)}}]}],
        },
    }


def _submission_name(name: str, job: JobFile, day: date) -> str:
    """New each time: the operator starts a job only when its object is created."""
    name = re.sub("^[^a-z]+", "", re.sub("[^a-z0-9]+", "-", name.lower())).rstrip("-") or job.job
    if len(name) > LONGEST_NAME:  # names of related jobs tend to differ at the end
        half = LONGEST_NAME // 2
        name = f"{name[:half].rstrip('-')}-{name[-half:].lstrip('-')}"
    return f"{name}-{day:%Y%m%d}-{secrets.token_hex(3)}"


def _check_reachable(job: JobFile, kubernetes: Kubernetes, day: date) -> None:
    plan = job.plan(day)
    for path in filter(None, [plan.edges, plan.out, *map(plan.options.get, PATH_OPTIONS)]):
        remote = "://" in path and not path.startswith("file://")
        if not (remote or path == LATEST or _mounted(path.removeprefix("file://"), kubernetes)):
            raise InputError(
                f"Pods cannot see {path}. Use a URL such as s3://…, or an absolute path inside one of the "
                "`volumes` of [cluster.kubernetes]."
            )


def _mounted(path: str, kubernetes: Kubernetes) -> bool:
    return any(map(PurePosixPath(os.path.normpath(path)).is_relative_to, kubernetes.volumes))


def _pod(kubernetes: Kubernetes, name: str, command: list[str], cores: int, memory: str) -> dict[str, Any]:
    limit = str(parse_bytes(memory))
    claims = list(dict.fromkeys(kubernetes.volumes.values()))
    container = _present(
        name=name,
        image=kubernetes.image,
        args=command,
        resources={"requests": {"cpu": str(cores), "memory": limit}, "limits": {"memory": limit}},
        envFrom=[{"secretRef": {"name": secret}} for secret in kubernetes.secrets],
        volumeMounts=[
            {"name": f"volume-{claims.index(claim)}", "mountPath": folder}
            for folder, claim in kubernetes.volumes.items()
        ],
    )
    return _present(
        serviceAccountName=kubernetes.service_account,
        containers=[container],
        volumes=[
            {"name": f"volume-{number}", "persistentVolumeClaim": {"claimName": claim}}
            for number, claim in enumerate(claims)
        ],
    )


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


@contextmanager
def workers(kubernetes: Kubernetes) -> Iterator[Client]:
    """Inside the runner's pod: a client of the scheduler that the operator names, once its workers are up."""
    remedy = "See why its pods have not started (`kubectl get pods`), or raise `wait_minutes`."
    try:
        client = Client(os.environ["DASK_SCHEDULER_ADDRESS"], timeout=60 * kubernetes.wait_minutes)
    except OSError:
        raise RunError(f"The DaskJob's scheduler did not answer. {remedy}") from None
    with client:
        if not await_workers(client, kubernetes, lambda: kubernetes.workers):
            raise RunError(f"None of the DaskJob's workers came. {remedy}")
        yield client
