"""The text that stands for a missing value."""

MISSING_MARKS = ("", "?")
"""Missing in any column."""

MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", ".")
"""Missing among numbers, dates or truth values, in any letter case, but a label among labels."""
