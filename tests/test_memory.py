"""Allocation failures, as each library really raises them."""

import sys
from pathlib import Path

import numpy as np
import pytest

from lymphplanner.cli import main as main_module
from lymphplanner.errors import InputError
from lymphplanner.memory import OutOfMemoryError, convert_memory_error
from tests.support.processes import start_process

IMPOSSIBLE_SIZE = 2**56


def allocate_in_numpy():
    np.empty(IMPOSSIBLE_SIZE)


def allocate_in_itk():
    import SimpleITK as sitk

    sitk.Image([2**19, 2**19, 2**18], sitk.sitkFloat64)


def allocate_in_torch():
    pytest.importorskip("torch").empty(IMPOSSIBLE_SIZE)


def allocate_in_onnx_runtime(use_arena=True):
    import onnxruntime
    from onnx import TensorProto, helper

    graph = helper.make_graph(
        [helper.make_node("ConstantOfShape", ["shape"], ["zeros"])],
        "allocate",
        [helper.make_tensor_value_info("shape", TensorProto.INT64, [1])],
        [helper.make_tensor_value_info("zeros", TensorProto.FLOAT, None)],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.enable_cpu_mem_arena, options.log_severity_level = use_arena, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    session.run(None, {"shape": np.array([IMPOSSIBLE_SIZE])})


def allocate_in_onnx_runtime_without_arena():
    allocate_in_onnx_runtime(use_arena=False)


def allocate_behind_input_error():
    try:
        allocate_in_itk()
    except RuntimeError:
        raise InputError("The file is damaged.") from None


@pytest.mark.parametrize(
    "allocate",
    [
        allocate_in_numpy,
        allocate_in_itk,
        allocate_in_torch,
        allocate_in_onnx_runtime,
        allocate_in_onnx_runtime_without_arena,
        allocate_behind_input_error,
    ],
)
def test_a_command_reports_an_allocation_failure_in_one_line(allocate, monkeypatch, capsys):
    monkeypatch.setattr(main_module, "_dispatch_command", lambda _: allocate())
    with pytest.raises(SystemExit, match="1"):
        main_module.main(["segment"])
    assert capsys.readouterr().err == f"Error: {OutOfMemoryError()}\n"


def test_other_errors_are_not_converted():
    for error in (
        RuntimeError("Too many samples map outside the moving image."),
        InputError("Unknown ROI.", path="out of memory.dcm"),
        FileNotFoundError(2, "No such file", "out of memory.dcm"),
    ):
        assert convert_memory_error(error) is error


def run_with_memory_limit(*arguments):
    """Run a command, and cap the address space once the first ONNX Runtime session exists."""
    import resource

    import onnxruntime

    create_session = onnxruntime.InferenceSession

    def create_session_and_limit(*args, **kwargs):
        session = create_session(*args, **kwargs)
        used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 20_000_000,) * 2)
        onnxruntime.InferenceSession = create_session
        return session

    onnxruntime.InferenceSession = create_session_and_limit
    main_module.main(list(arguments))


@pytest.mark.skipif(sys.platform != "linux", reason="Requires RLIMIT_AS.")
def test_segment_under_a_memory_limit_prints_no_traceback(demo_directory, tmp_path):
    arguments = "segment", demo_directory, "-o", tmp_path / "RS.dcm"
    with start_process(run_with_memory_limit, *arguments) as process:
        _, stderr = process.communicate(timeout=120)
    assert process.returncode == 1 and "Traceback" not in stderr
    assert stderr.endswith(f"Error: {OutOfMemoryError()}\n")
    assert not list(tmp_path.iterdir())
