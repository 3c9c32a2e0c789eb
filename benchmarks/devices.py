"""Discriminators on the CPU and on CUDA, and the device that advopt chooses. It needs a GPU.

python benchmarks/devices.py steps [--threads 1 4 16]
OMP_NUM_THREADS=4 python benchmarks/devices.py runs

`steps` times one training step of small and large networks. `runs` times whole calls, each in a new process
once its imports are done, so that starting CUDA counts. Times are by the wall clock.
"""

import argparse
import multiprocessing
import os
import sys
import time
from functools import partial

import numpy as np
import torch
from harness import print_table
from lightning.pytorch import Callback
from training import chain, jets, shower, tails, two_samples

import advopt
from advopt import CNN, MLP, CapacitySchedule, ParticleNetwork
from advopt.divergence.neural.data import TwoSamples
from advopt.divergence.neural.devices import VARIABLE, choose_device, step_work
from advopt.divergence.neural.training import train

WARM_UP, ROUND = 8, 8  # steps; a round holds whole periods of R1 and of reading the losses
MAX_ROUNDS, MAX_SECONDS = 15, 0.5

NETWORKS = {
    "MLP(), 8 columns": (MLP(), tails),
    "MLP([256] * 2), 40 columns": (MLP([256] * 2), chain),
    "MLP([512] * 3), 40 columns": (MLP([512] * 3), chain),
    "MLP([1024] * 4), 40 columns": (MLP([1024] * 4), chain),
    "CNN(), 16 × 16": (CNN(), partial(shower, side=16)),
    "CNN(), 32 × 32": (CNN(), partial(shower, side=32)),
    "CNN(), 64 × 64": (CNN(), partial(shower, side=64)),
    "CNN(32), 32 × 32": (CNN(32), partial(shower, side=32)),
    "CNN(64, 256), 64 × 64": (CNN(64, 256), partial(shower, side=64)),
    "ParticleNetwork(), 10 particles": (ParticleNetwork(), partial(jets, mean=10)),
    "ParticleNetwork(), 40 particles": (ParticleNetwork(), partial(jets, mean=40)),
    "ParticleNetwork(), 150 particles": (ParticleNetwork(), partial(jets, mean=150)),
    "ParticleNetwork(128, 256), 150 particles": (ParticleNetwork(128, 256), partial(jets, mean=150)),
}


class Clock(Callback):
    def __init__(self):
        self.times = []

    def on_train_batch_end(self, trainer, module, *_):
        if trainer.global_step >= WARM_UP and trainer.global_step % ROUND == 0:
            if module.device.type == "cuda":
                torch.cuda.synchronize()
            self.times.append(time.perf_counter())
            trainer.should_stop = self.times[-1] - self.times[0] > MAX_SECONDS


def step_milliseconds(model, data, device):
    clock = Clock()
    train(
        model,
        data,
        [CapacitySchedule("l2"), clock],
        steps=WARM_UP + ROUND * MAX_ROUNDS,
        seed=0,
        device=device,
    )
    return float(np.median(np.diff(clock.times))) / ROUND * 1000


def steps(threads):
    rows = []
    for name, (model, make) in NETWORKS.items():
        data = TwoSamples(*((part, part) for part in two_samples(make, 1024, 0)))
        built, on_cpu = train(model, data, [], steps=1, seed=0, device="cpu"), []
        for count in threads:
            torch.set_num_threads(count)
            on_cpu.append(f"{step_milliseconds(model, data, 'cpu'):.1f} ({choose_device(built, data)})")
        rows.append([name, step_work(built, data) / 1e6, *on_cpu, step_milliseconds(model, data, "cuda")])
    print_table(
        ["network", "work, millions", *(f"ms on {n} threads (choice)" for n in threads), "ms on CUDA"], rows
    )


def spot(params, n, rng, side):
    x, y = (np.linspace(-1, 1, side) - rng.normal(params[name], 0.1, (n, 1)) for name in "xy")
    return rng.poisson(2 * np.exp(-(x[:, None] ** 2 + y[:, :, None] ** 2) / params["size"] ** 2)).astype("f4")


def calibration(side, model):
    simulate, space = partial(spot, side=side), {"x": (-0.5, 0.5), "y": (-0.5, 0.5), "size": (0.1, 0.5)}
    observed = simulate({"x": 0.1, "y": -0.2, "size": 0.3}, 8192, np.random.default_rng(0))
    return partial(advopt.calibrate, simulate, observed, space, budget=16_384, method=advopt.Pooled(model))


def divergence(make, model):
    return partial(advopt.adaptive_divergence, *two_samples(make, 8192, 0), family=advopt.Neural(model))


RUNS = {
    "adaptive_divergence, MLP(), 8 columns": lambda: divergence(tails, MLP()),
    "adaptive_divergence, ParticleNetwork(), 40 particles": lambda: divergence(partial(jets, mean=40), None),
    "calibrate, CNN(), 32 × 32": lambda: calibration(32, CNN()),
    "calibrate, CNN(64), 32 × 32": lambda: calibration(32, CNN(64)),
}
SETTINGS = {
    "GPU hidden": {"CUDA_VISIBLE_DEVICES": ""},
    "auto": {VARIABLE: "auto"},
    "cuda": {VARIABLE: "cuda"},
}


def seconds(name, setting):
    os.environ.update(setting)
    call, start = RUNS[name](), time.perf_counter()
    call()
    taken = time.perf_counter() - start
    print(f"{name}, {setting}: {taken:.2f} s", file=sys.stderr)
    return taken


def runs():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo", "advopt.calibration", "advopt.divergence.adaptive"])
    with context.Pool(1, maxtasksperchild=1) as pool:
        rows = [[name, *(pool.apply(seconds, (name, s)) for s in SETTINGS.values())] for name in RUNS]
    print_table([f"call, on {torch.get_num_threads()} threads", *(f"s, {name}" for name in SETTINGS)], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["steps", "runs"])
    parser.add_argument("--threads", type=int, nargs="+", default=[torch.get_num_threads()], help="for steps")
    options = parser.parse_args()
    if options.part == "steps":
        steps(options.threads)
    else:
        runs()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
