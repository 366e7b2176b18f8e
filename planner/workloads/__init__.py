"""Whole workloads: ONNX models, lists of problems, and sweeps."""
