from skillway.protos import gateway_pb2 as _gateway_pb2
from skillway.protos import skill_pb2 as _skill_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StepRequest(_message.Message):
    __slots__ = ("skill", "arguments_json")
    SKILL_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_JSON_FIELD_NUMBER: _ClassVar[int]
    skill: str
    arguments_json: str
    def __init__(self, skill: _Optional[str] = ..., arguments_json: _Optional[str] = ...) -> None: ...

class StepResponse(_message.Message):
    __slots__ = ("result", "changed")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    result: _gateway_pb2.InvokeResponse
    changed: bool
    def __init__(self, result: _Optional[_Union[_gateway_pb2.InvokeResponse, _Mapping]] = ..., changed: bool = ...) -> None: ...

class RegisterRequest(_message.Message):
    __slots__ = ("compensations", "failed")
    COMPENSATIONS_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    compensations: _containers.RepeatedCompositeFieldContainer[StepRequest]
    failed: bool
    def __init__(self, compensations: _Optional[_Iterable[_Union[StepRequest, _Mapping]]] = ..., failed: bool = ...) -> None: ...

class RegisterResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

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
    __slots__ = ("id", "request", "token", "traceparent", "deadline", "wants_progress")
    ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    TRACEPARENT_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    WANTS_PROGRESS_FIELD_NUMBER: _ClassVar[int]
    id: int
    request: _skill_pb2.SkillServiceInvokeRequest
    token: str
    traceparent: str
    deadline: float
    wants_progress: bool
    def __init__(self, id: _Optional[int] = ..., request: _Optional[_Union[_skill_pb2.SkillServiceInvokeRequest, _Mapping]] = ..., token: _Optional[str] = ..., traceparent: _Optional[str] = ..., deadline: _Optional[float] = ..., wants_progress: bool = ...) -> None: ...

class ExchangeResponse(_message.Message):
    __slots__ = ("answers", "progress")
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    answers: _containers.RepeatedCompositeFieldContainer[StreamedAnswer]
    progress: _containers.RepeatedCompositeFieldContainer[StreamedProgress]
    def __init__(self, answers: _Optional[_Iterable[_Union[StreamedAnswer, _Mapping]]] = ..., progress: _Optional[_Iterable[_Union[StreamedProgress, _Mapping]]] = ...) -> None: ...

class StreamedProgress(_message.Message):
    __slots__ = ("id", "progress")
    ID_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    id: int
    progress: _skill_pb2.Progress
    def __init__(self, id: _Optional[int] = ..., progress: _Optional[_Union[_skill_pb2.Progress, _Mapping]] = ...) -> None: ...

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
