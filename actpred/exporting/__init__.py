"""From torch to ONNX, int8 and Hailo bundles."""
