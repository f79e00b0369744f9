"""This package reads baskets in all their formats, and mines their itemsets and rules."""
