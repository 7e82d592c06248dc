import subprocess
import sys
from importlib.util import find_spec

import pytest

_SESSIONS_AND_A_SIGNAL = """
import signal
import onnx.parser
from mmxconn.inference.engines import open_session

text = '<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
model = onnx.parser.parse_model(text).SerializeToString()
first, second = (open_session("openvino", model) for _ in "ab")
del first, second
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
signal.raise_signal(signal.SIGTERM)
"""


@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is not installed")
def test_a_signal_is_still_handled_after_openvinos_sessions_have_ended():
    output = subprocess.check_output([sys.executable, "-c", _SESSIONS_AND_A_SIGNAL], text=True)
    assert output.split() == ["handled"]
