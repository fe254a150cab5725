"""The wrappers and result objects that `import tensorstats` loads."""
