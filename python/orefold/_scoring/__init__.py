"""This package brings predictions and the truth to the engine's metrics."""
