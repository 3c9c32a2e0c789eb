"""Program sketches: holes, their loss, and the filled source. `advopt.sketch.filling` does the search."""
