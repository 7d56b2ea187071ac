"""How workers are fitted to nodes, against a stand-in for Ray. tests/test_scaling.py runs the real one."""

import os
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from idadv.errors import TryAgain
from idadv.runs import cluster
from idadv.runs.cores import core_count


def ray_with(nodes, dead=()):
    def described(node, alive):
        return {"Alive": alive, "Resources": {k: float(v) for k, v in zip(("CPU", "GPU"), node, strict=True) if v}}

    return SimpleNamespace(nodes=lambda: [described(n, True) for n in nodes] + [described(n, False) for n in dead])


@pytest.mark.parametrize(
    ("nodes", "worker", "count"),
    [
        ([(64, 0), (2, 1)], (2, 1), 1),  # the totals would allow 4 cores, which the card's node lacks
        ([(32, 2), (8, 4)], (2, 1), 6),
        ([(2, 4)], (1, 1), 2),
        ([(0, 1), (8, 0)], (4, 0), 2),  # a head that is to run nothing
        ([(3, 0), (3, 0), (4, 0)], (3, 0), 3),
        ([(1, 0), (64, 0)], (4, 0), 16),
        ([(2, 0)], (1, 0), 2),
    ],
)
def test_workers_fit_the_living_nodes(nodes, worker, count):
    assert next(cluster._workers(ray_with(nodes, dead=[(96, 8)]))) == (worker, count)


def test_workers_shrink_to_the_nodes_left_and_follow_those_that_join():
    nodes = [(1, 0), (8, 0)]
    workers = cluster._workers(ray_with(nodes))
    assert next(workers) == ((4, 0), 2)
    nodes.pop()
    assert next(workers) == ((1, 0), 1)
    nodes.append((2, 1))
    assert next(workers) == ((1, 0), 3)


def test_a_job_that_loses_its_last_card_says_so_and_ends(monkeypatch, capsys):
    nodes = [(8, 0), (8, 1)]
    workers = cluster._workers(ray_with(nodes))
    next(workers)
    nodes.pop()
    assert next(workers) == ((1, 1), 0) and "waiting up to 10 min" in capsys.readouterr().err
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", -1)
    with pytest.raises(TryAgain, match="has 1 core and a GPU; add one"):
        next(workers)


@pytest.mark.parametrize(
    ("variables", "quota", "cores", "threads"),
    [
        ({}, 64, 16, None),
        ({}, 3, 3, None),
        ({"SLURM_CPUS_PER_TASK": "8", "SLURM_CPUS_ON_NODE": "12", "OMP_NUM_THREADS": "8"}, 64, 8, None),
        ({"SLURM_CPUS_ON_NODE": "12", "OMP_NUM_THREADS": "1"}, 64, 12, "1"),
        ({"SLURM_CPUS_PER_TASK": "32"}, 64, 16, None),
        ({"SLURM_CPUS_PER_TASK": "", "SLURM_CPUS_ON_NODE": "0"}, 64, 16, None),
    ],
)
def test_a_local_cluster_takes_only_the_cores_granted(monkeypatch, variables, quota, cores, threads):
    pytest.importorskip("ray")
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)), raising=False)
    ray, started = Mock(), []
    ray._private.utils.get_num_cpus.return_value = quota
    ray.init = lambda address, num_cpus, **options: started.append((num_cpus, os.environ.get("OMP_NUM_THREADS")))
    cluster._start_here(ray, {})
    assert started == [(cores, threads)] and min(core_count(), quota) == cores
    assert os.environ.get("OMP_NUM_THREADS") == variables.get("OMP_NUM_THREADS")
