"""An evaluation's results, and their forms as text and as a page."""
