"""Windows and blending, pseudo-masks, the saved model and ONNX."""
