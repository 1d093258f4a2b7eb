"""Where a hunt's models come from: ONNX's node cases, varied and chained."""
