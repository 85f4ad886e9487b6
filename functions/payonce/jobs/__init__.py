"""Jobs: the record, and what can be done to one. The changes themselves are in `rules`."""
