"""Loading a model into ONNX Runtime."""

import onnxruntime


def open_session(content: bytes) -> onnxruntime.InferenceSession:
    """On one thread, since services scale by process. It logs nothing, as callers report a bad file themselves."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
