"""Networks that icefall and NeMo exported to ONNX, in the folders of sherpa-onnx and onnx-asr."""
