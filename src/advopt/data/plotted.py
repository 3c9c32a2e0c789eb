"""The numbers by which events of any kind are plotted."""

import numpy as np

from advopt.data import lists
from advopt.data.images import is_image
from advopt.data.samples import Samples


def plotted(samples: Samples) -> dict[str, np.ndarray]:
    """Numbers per event, by name. A list or an image is shown through its sums."""
    values, shape = samples.values, samples.event_shape
    if samples.is_list:
        event, counts, particles = lists.unpack(values)
        names = samples.columns or [f"feature {index}" for index in range(particles.shape[1])]
        return {"particles per event": lists.multiplicities(values)} | {
            f"sum of {name}": np.bincount(event, counts * feature, len(samples))
            for name, feature in zip(names, particles.T, strict=True)
        }
    if is_image(shape):
        images = values.reshape(len(values), -1, *shape[-2:]).sum(axis=1)
        return (
            {"sum of the image": images.sum(axis=(1, 2))}
            | {f"sum of row {index}": sums for index, sums in enumerate(images.sum(axis=2).T)}
            | {f"sum of column {index}": sums for index, sums in enumerate(images.sum(axis=1).T)}
        )
    names = samples.columns or [f"column {', '.join(map(str, index))}" for index in np.ndindex(shape)]
    return dict(zip(names, samples.flat.T, strict=True))
