"""What a run keeps, in memory and in a file."""
