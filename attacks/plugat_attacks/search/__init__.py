"""How an attack chooses among edits, and the recipes that have names."""
