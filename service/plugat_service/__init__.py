"""The HTTP service and its workers. Run them as `plugat serve` and `plugat worker`."""
