"""From formula text and a table to evaluated, checked variables."""
