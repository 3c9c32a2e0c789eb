"""What a user declares of an analysis: processes, and the channels in which they are observed."""
