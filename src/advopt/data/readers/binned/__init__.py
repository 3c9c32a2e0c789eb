"""Files of histograms: one module per format, and `files` for choosing tables from them."""
