"""Sharing the cores with other programs."""

import os
import time

import psutil
import pytest
import torch

from idadv.models import sharing

pytestmark = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs GNU's OpenMP")


@pytest.fixture
def two_threads_on_two_cores(monkeypatch):
    monkeypatch.setattr(sharing, "core_count", lambda: 2)
    monkeypatch.setattr(sharing, "_SECONDS_BETWEEN_LOOKS", 0.01)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_idle_threads_come_and_go_with_a_busy_neighbour(two_threads_on_two_cores, monkeypatch):
    neighbour = {"cores": 0, "seconds": 0}

    def seconds_used():
        neighbour["seconds"] += 1000 * neighbour["cores"]
        return neighbour["seconds"]

    def threads():
        return {thread.id for thread in psutil.Process().threads()}

    monkeypatch.setattr(sharing, "_seconds_used_by_others", seconds_used)
    values = torch.rand(1 << 20, generator=torch.Generator().manual_seed(0))
    total, before = values.sum(), threads()
    with sharing.sharing_cores():
        alone = threads()
        neighbour["cores"] = 1
        until(lambda: len(threads() - alone) == 2)  # a team: its leader, and one of OpenMP's
        assert values.sum() == total
        neighbour["cores"] = 0
        until(lambda: threads() <= alone)
        neighbour["cores"] = 1
        until(lambda: threads() - alone)
    until(lambda: threads() <= before)
