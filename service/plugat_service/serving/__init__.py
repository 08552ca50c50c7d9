"""From a request for predictions to its answer, whatever the protocol."""
