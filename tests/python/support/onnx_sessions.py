"""These run an exported model in onnxruntime, and compare its outputs with the model's own methods."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd


class Exported:
    """This is a model beside a session of its graph."""

    def __init__(self, model, path, threads=1, **options):
        model.to_onnx(path, **options)
        onnx.checker.check_model(path, full_check=True)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        self.model, self.session = model, onnxruntime.InferenceSession(path, settings)
        self.inputs = {one.name: (one.type, one.shape) for one in self.session.get_inputs()}
        self.facts = {name: json.loads(text) for name, text in self.session.get_modelmeta().custom_metadata_map.items()}

    def run(self, data):
        """Returns the outputs by name."""
        feed = {name: self._column(data, name) for name in self.inputs}
        return dict(zip((one.name for one in self.session.get_outputs()), self.session.run(None, feed), strict=True))

    def check(self, data, tolerance=1e-9):
        """Compares every output with the model's, and returns them."""
        model, found = self.model, self.run(data)
        methods = {"probabilities": "predict_proba", "prediction": "predict"}
        [name] = found.keys() - {"label", "valid"}
        expected = getattr(model, methods.get(name, "transform"))(data)
        expected = np.hstack(expected) if isinstance(expected, list) else expected
        assert found[name].shape == expected.shape
        np.testing.assert_allclose(found[name], expected, rtol=tolerance, atol=tolerance)
        valid = ~np.isnan(expected.reshape(len(expected), -1)[:, 0])
        np.testing.assert_array_equal(found["valid"], valid)
        assert ("label" in found) == (name in ("probabilities", "distances"))
        if "label" in found:
            rows = valid if hasattr(model, "classes_") else slice(None)
            assert found["label"][rows].tolist() == model.predict(data)[rows].tolist()
        return found

    def _column(self, data, name):
        if isinstance(data, np.ndarray):
            data = {"X": data, **{f"c{at + 1}": column for at, column in enumerate(data.T)}}
        column = data[name]
        kind, shape = self.inputs[name]
        if kind == "tensor(string)":
            return np.array([self.facts["missing_text"] if pd.isna(one) else str(one) for one in column], object)
        if len(shape) == 2:
            return np.array(list(column), np.float64).reshape(-1, shape[1])
        return np.array([np.nan if pd.isna(one) else one for one in column], np.float64)
