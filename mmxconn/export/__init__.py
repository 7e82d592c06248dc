"""A `MultiTaskDetector` in a form that traces to one ONNX graph for any image size."""
