"""Time ONNX Runtime's session creation and runs on one model, and print them as JSON.

against_onnxruntime.py starts this as a process of its own, so that its peak memory can be
measured and its thread pool is gone by the time Kiln runs.
"""

import argparse
import json
import time
from pathlib import Path

import onnxruntime

from common import load_inputs, positive_integer, run_main


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--threads", type=positive_integer, required=True)
    parser.add_argument("--repeat", type=positive_integer, required=True)
    args = parser.parse_args()

    inputs = load_inputs(args.model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(str(args.model), options, ["CPUExecutionProvider"])
    load_seconds = time.perf_counter() - start

    run_seconds = []
    for _ in range(args.repeat):
        start = time.perf_counter()
        session.run(None, inputs)
        run_seconds.append(time.perf_counter() - start)
    print(json.dumps({"load_seconds": load_seconds, "run_seconds": run_seconds}))


if __name__ == "__main__":
    run_main(main)
