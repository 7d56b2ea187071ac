"""The command line in a process of its own, forked from one that has already imported the slow libraries."""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["timm", "torch._dynamo", "cma", "scipy.stats", "matplotlib.figure", "idadv.cli"])


@contextmanager
def forked(*arguments, largest_file=resource.RLIM_INFINITY):
    """Gives the process, and a function that waits for it and returns its stderr."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "stderr"
        job = CONTEXT.Process(target=_main, args=([*map(str, arguments)], dict(os.environ), log, largest_file))
        job.start()

        def errors():
            job.join(600)
            return log.read_text()

        try:
            yield job, errors
        finally:
            job.kill()
            job.join()


def _main(arguments, environment, log, largest_file):
    from idadv.cli import main

    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background shells ignore it
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    sys.argv = ["idadv", *arguments]
    main()
