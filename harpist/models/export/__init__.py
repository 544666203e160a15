"""Writes a model as an ONNX graph: its encoder, the model's own part, and its decision."""
