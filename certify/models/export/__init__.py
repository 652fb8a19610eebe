"""Patches as files for other languages: an ONNX graph, or weights and a threshold in JSON."""
