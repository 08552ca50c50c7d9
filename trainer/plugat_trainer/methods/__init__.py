"""Training methods. Each is one step: it leaves its gradient on the batch's module, and returns its loss."""
