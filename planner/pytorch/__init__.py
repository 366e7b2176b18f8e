"""Turns a PyTorch module or exported program into an ONNX model, with PyTorch's own tracer and exporter.

reading         the way in: files, errors, and the exporters' output
sources         a module or a program as a function of stand-in tensors
tracing         records that function, with its gradients and their clipping
labels          the module path of each recorded operation
decompositions  the operations that are spelt out while recording; `sliding` has poolings and convolutions
converting      hands the record to `torch.onnx`
uncounted       the notes on work that gets no row
"""
