"""Watches a model. Data flows from capture/ to store/, and on to findings/ and views/."""
