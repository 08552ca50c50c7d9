"""Training methods. Each is one step: it leaves its gradient on what is trained, and returns its loss."""
