"""Rules that tell what looks wrong in a run."""
