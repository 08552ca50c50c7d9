"""Other servers' protocols, so that their clients change only a URL."""
