"""Running attacks on a sample of texts, and turning the outcomes into figures."""
