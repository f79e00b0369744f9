"""This package writes fitted models as ONNX graphs. The estimators call it, so it reads them without importing them."""
