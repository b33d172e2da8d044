"""Protobuf classes from an outline of just the fields that we read. The rest are skipped."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Per message and field: its number, and a scalar type or a message's name. "[]" means repeated.
Outline = Mapping[str, Mapping[str, tuple[int, str]]]


def message_class(outline: Outline, root: str) -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="outline.proto")
    field = descriptor_pb2.FieldDescriptorProto
    for message_name, fields in outline.items():
        message = file.message_type.add(name=message_name)
        for name, (number, written) in fields.items():
            kind = written.removesuffix("[]")
            nested = kind in outline
            message.field.add(
                name=name,
                number=number,
                type=field.TYPE_MESSAGE if nested else f"TYPE_{kind.upper()}",
                type_name=kind if nested else None,
                label=field.LABEL_OPTIONAL if kind == written else field.LABEL_REPEATED,
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(root))
