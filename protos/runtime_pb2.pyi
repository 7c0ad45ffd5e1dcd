from skillway.protos import skill_pb2 as _skill_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CollectRequest(_message.Message):
    __slots__ = ("id", "discard")
    ID_FIELD_NUMBER: _ClassVar[int]
    DISCARD_FIELD_NUMBER: _ClassVar[int]
    id: str
    discard: bool
    def __init__(self, id: _Optional[str] = ..., discard: bool = ...) -> None: ...

class CollectResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _skill_pb2.SkillServiceInvokeResponse
    def __init__(self, outcome: _Optional[_Union[_skill_pb2.SkillServiceInvokeResponse, _Mapping]] = ...) -> None: ...
