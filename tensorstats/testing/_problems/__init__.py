"""A problem is one call of one operation, with what is known of the kernel under test."""
