"""Turns a PyTorch module or exported program into an ONNX model, with PyTorch's own tracer and exporter.

`reading` is the way in. `sources` makes a module or a program into a function of stand-in tensors, `tracing`
records that function with its gradients, and `converting` hands the record to `torch.onnx`.
"""
