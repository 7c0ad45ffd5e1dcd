from skillway.protos import skill_pb2 as _skill_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ExchangeRequest(_message.Message):
    __slots__ = ("sent_at", "calls", "cancelled")
    SENT_AT_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    CANCELLED_FIELD_NUMBER: _ClassVar[int]
    sent_at: float
    calls: _containers.RepeatedCompositeFieldContainer[StreamedCall]
    cancelled: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, sent_at: _Optional[float] = ..., calls: _Optional[_Iterable[_Union[StreamedCall, _Mapping]]] = ..., cancelled: _Optional[_Iterable[int]] = ...) -> None: ...

class StreamedCall(_message.Message):
    __slots__ = ("id", "request", "token", "traceparent", "deadline")
    ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    TRACEPARENT_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    id: int
    request: _skill_pb2.SkillServiceInvokeRequest
    token: str
    traceparent: str
    deadline: float
    def __init__(self, id: _Optional[int] = ..., request: _Optional[_Union[_skill_pb2.SkillServiceInvokeRequest, _Mapping]] = ..., token: _Optional[str] = ..., traceparent: _Optional[str] = ..., deadline: _Optional[float] = ...) -> None: ...

class ExchangeResponse(_message.Message):
    __slots__ = ("answers",)
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    answers: _containers.RepeatedCompositeFieldContainer[StreamedAnswer]
    def __init__(self, answers: _Optional[_Iterable[_Union[StreamedAnswer, _Mapping]]] = ...) -> None: ...

class StreamedAnswer(_message.Message):
    __slots__ = ("id", "response", "status")
    ID_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    id: int
    response: _skill_pb2.SkillServiceInvokeResponse
    status: int
    def __init__(self, id: _Optional[int] = ..., response: _Optional[_Union[_skill_pb2.SkillServiceInvokeResponse, _Mapping]] = ..., status: _Optional[int] = ...) -> None: ...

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
