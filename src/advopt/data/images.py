"""Which events are treated as images."""

IMAGE_SIDE = 8  # smaller last two axes are more likely a table, whose neighbours have little in common


def is_image(event_shape: tuple[int, ...]) -> bool:
    """Whether events are (height, width) or (channels, height, width) grids."""
    return len(event_shape) in (2, 3) and min(event_shape[-2:]) >= IMAGE_SIDE
