"""This package has the estimators, and what they share."""
