"""Units of work that return tidy tables, and the rules that turn tables into verdicts."""
