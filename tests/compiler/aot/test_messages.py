import pytest
from google.protobuf.descriptor_pb2 import DescriptorProto

from compiler.aot.messages import read_message
from compiler.errors import LimitError


@pytest.mark.parametrize(
    "data", [b'\xef\xbb\xbfname: "x"\r\n', DescriptorProto(name="x").SerializeToString()]
)
def test_text_with_a_byte_order_mark_and_binary_read_alike(tmp_path, data):
    (tmp_path / "m.pbtxt").write_bytes(data)
    assert read_message(tmp_path / "m.pbtxt", DescriptorProto()).name == "x"


@pytest.mark.parametrize("depth", [150, 5000])
def test_deep_nesting_is_refused(tmp_path, depth):
    (tmp_path / "m.pbtxt").write_text("nested_type {" * depth + "}" * depth)
    with pytest.raises(LimitError, match="nest past the limit of 100"):
        read_message(tmp_path / "m.pbtxt", DescriptorProto())
