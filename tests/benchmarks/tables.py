"""Markdown tables of measurements."""

from tensorstats._device_check.timings import verdict as verdict


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")
