"""What the cheap events of a `Staged` simulator add to each kind of summary."""
