"""Words, tables, HTML and the style of plots."""
