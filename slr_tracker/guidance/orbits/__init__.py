"""Pure: orbit predictions, and what follows from them for a station. Wholly offline."""
