"""Data, loss, training and export. Needs torch and numpy alone, and onnx to export."""
