"""The store, and what is kept in it: plugins, their revisions, and data sets."""
