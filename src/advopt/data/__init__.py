"""What is fitted: events and their layouts, measured tables, and the files that hold either."""
