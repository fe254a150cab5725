"""Times how soon a call on the CPU ends after Ctrl-C."""

import contextlib
import signal
import time

from hardening.endless_calls import ENDLESS_CALLS
from tables import print_header, print_row

DELAYS = (0.01, 0.06, 0.11, 0.16)


def lateness(call, delay):
    signal.setitimer(signal.ITIMER_REAL, delay)
    due = time.perf_counter() + delay
    with contextlib.suppress(KeyboardInterrupt):
        call()
    return time.perf_counter() - due


def run_interrupts():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    print_header("Ctrl-C", "Seconds (target)")
    worst = max(lateness(call, delay) for call in ENDLESS_CALLS.values() for delay in DELAYS)
    print_row(f"The slowest of {len(ENDLESS_CALLS) * len(DELAYS)} interrupts", f"{worst:.3f} (0.2)")
