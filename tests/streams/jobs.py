"""Real ``torch.distributed`` processes on loopback, which run one function after another."""

import datetime
import multiprocessing
import os
import warnings

import pytest

# In seconds. Only a hang takes this long, so lower it when you are looking for one.
PATIENCE = int(os.environ.get("GPUAUC_TEST_PATIENCE", "120"))


class Job:
    """``job.run(size, function, *arguments)`` calls ``function(group, rank, *arguments)``.

    The group is made of the job's last ranks, so its numbers differ from the job's.
    """

    def __init__(self, transport, size, folder):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch.distributed"])
        self.size, self._pipes, self._processes = size, [], []
        for rank in range(size):
            ours, theirs = context.Pipe()
            arguments = theirs, transport, f"file://{folder}/store", rank, size
            self._processes.append(context.Process(target=_serve, args=arguments, daemon=True))
            self._processes[-1].start()
            self._pipes.append(ours)

    def run(self, size, function, *arguments):
        """Each rank's result, or the exception that it raised."""
        pipes = self._pipes[-size:]
        for pipe in pipes:
            pipe.send((size, function, arguments))
        if not all(pipe.poll(PATIENCE) for pipe in pipes):
            self.close()
            pytest.fail("a rank hangs")
        return [pipe.recv() for pipe in pipes]

    def close(self):
        for pipe, process in zip(self._pipes, self._processes, strict=True):
            pipe.close()
            process.kill()
            process.join()


def _serve(pipe, transport, store, rank, world_size):
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    import torch
    import torch.distributed as dist

    if "emulated" in os.environ.get("GPUAUC_TEST_BACKENDS", ""):
        from tests import emulation

        emulation.install()
    from gpuauc._ranks import answers

    answers.FEW_BYTES = 0  # so that a test's few rows are exchanged as many would be
    if transport == "nccl":
        torch.cuda.set_device(rank)
    timeout = datetime.timedelta(seconds=PATIENCE)
    dist.init_process_group(transport, store, timeout, world_size, rank)
    groups = {n: dist.new_group(range(world_size - n, world_size)) for n in range(1, world_size)}
    while True:
        size, function, arguments = pipe.recv()
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", module="gpuauc|tests")
                pipe.send(function(groups.get(size), rank - world_size + size, *arguments))
        except Exception as error:
            pipe.send(error)
