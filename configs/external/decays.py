"""A stand-in for a real simulator program: decay times, as a detector smears them.

Usage: decays.py CARD EVENTS SEED OUTPUT
"""

import configparser
import random
import sys
from pathlib import Path

card_path, events, seed, output = sys.argv[1:]
card = configparser.ConfigParser()
card.read(card_path)
lifetime, smearing = card.getfloat("particle", "lifetime"), card.getfloat("detector", "smearing")
rng = random.Random(int(seed))
times = (rng.gauss(rng.expovariate(1 / lifetime), smearing) for _ in range(int(events)))
Path(output).write_text("time\n" + "".join(f"{time}\n" for time in times))
