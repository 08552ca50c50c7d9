"""What plugins buy and cost, on three filters and on a model with no harmful label."""
