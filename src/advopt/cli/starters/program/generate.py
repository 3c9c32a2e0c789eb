"""A stand-in for your program, which can be in any language: generate.py MU SIGMA N SEED OUTPUT

It must write N events to OUTPUT, take its randomness from SEED, and exit with status 0.
"""

import random
import sys
from pathlib import Path

mu, sigma, n, seed, output = sys.argv[1:]
rng = random.Random(int(seed))
with Path(output).open("w") as file:
    print("x", file=file)
    for _ in range(int(n)):
        print(rng.gauss(float(mu), float(sigma)), file=file)
