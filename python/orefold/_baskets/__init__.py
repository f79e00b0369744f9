"""Baskets in all their forms, and their itemsets and rules."""
