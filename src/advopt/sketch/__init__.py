"""Program sketches: holes, their loss, and the filled source. `advopt.sketching` does the search."""
