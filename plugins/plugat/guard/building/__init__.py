"""Where the tables come from. Only `Guard.build` runs this: a stored guard needs none of it."""
