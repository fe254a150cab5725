"""Markdown tables of measurements."""


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def verdict(ratio, target, baseline, at_most=False):
    """Such as "0.93 x L (0.9)", in bold when the target is missed."""
    text = f"{ratio:.2f} x {baseline} ({target:g})"
    return text if (ratio <= target if at_most else ratio >= target) else f"**{text}**"
