"""NVIDIA's Parakeet (CTC, RNN-T and TDT) from its safetensors, which are translated to ONNX once and cached."""
