from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RunAction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RUN_ACTION_UNSPECIFIED: _ClassVar[RunAction]
    RUN_ACTION_FOLLOW: _ClassVar[RunAction]
    RUN_ACTION_FORGET: _ClassVar[RunAction]
RUN_ACTION_UNSPECIFIED: RunAction
RUN_ACTION_FOLLOW: RunAction
RUN_ACTION_FORGET: RunAction

class Contract(_message.Message):
    __slots__ = ("name", "version", "description", "input_schema_json", "output_schema_json", "effect", "confirm", "timeout", "tags", "keywords", "examples_json", "requires", "provides", "depends_on", "durable")
    class DependsOnEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    INPUT_SCHEMA_JSON_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SCHEMA_JSON_FIELD_NUMBER: _ClassVar[int]
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    CONFIRM_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    KEYWORDS_FIELD_NUMBER: _ClassVar[int]
    EXAMPLES_JSON_FIELD_NUMBER: _ClassVar[int]
    REQUIRES_FIELD_NUMBER: _ClassVar[int]
    PROVIDES_FIELD_NUMBER: _ClassVar[int]
    DEPENDS_ON_FIELD_NUMBER: _ClassVar[int]
    DURABLE_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    description: str
    input_schema_json: str
    output_schema_json: str
    effect: str
    confirm: bool
    timeout: float
    tags: _containers.RepeatedScalarFieldContainer[str]
    keywords: _containers.RepeatedScalarFieldContainer[str]
    examples_json: _containers.RepeatedScalarFieldContainer[str]
    requires: _containers.RepeatedScalarFieldContainer[str]
    provides: _containers.RepeatedScalarFieldContainer[str]
    depends_on: _containers.ScalarMap[str, str]
    durable: bool
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., description: _Optional[str] = ..., input_schema_json: _Optional[str] = ..., output_schema_json: _Optional[str] = ..., effect: _Optional[str] = ..., confirm: bool = ..., timeout: _Optional[float] = ..., tags: _Optional[_Iterable[str]] = ..., keywords: _Optional[_Iterable[str]] = ..., examples_json: _Optional[_Iterable[str]] = ..., requires: _Optional[_Iterable[str]] = ..., provides: _Optional[_Iterable[str]] = ..., depends_on: _Optional[_Mapping[str, str]] = ..., durable: bool = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("code", "stage", "message", "retryable", "details_json", "approval_id")
    CODE_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RETRYABLE_FIELD_NUMBER: _ClassVar[int]
    DETAILS_JSON_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_ID_FIELD_NUMBER: _ClassVar[int]
    code: str
    stage: str
    message: str
    retryable: bool
    details_json: str
    approval_id: str
    def __init__(self, code: _Optional[str] = ..., stage: _Optional[str] = ..., message: _Optional[str] = ..., retryable: bool = ..., details_json: _Optional[str] = ..., approval_id: _Optional[str] = ...) -> None: ...

class SkillServiceDescribeRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SkillServiceDescribeResponse(_message.Message):
    __slots__ = ("contracts",)
    CONTRACTS_FIELD_NUMBER: _ClassVar[int]
    contracts: _containers.RepeatedCompositeFieldContainer[Contract]
    def __init__(self, contracts: _Optional[_Iterable[_Union[Contract, _Mapping]]] = ...) -> None: ...

class CallContext(_message.Message):
    __slots__ = ("caller", "user", "session", "trace_id", "idempotency_key", "timeout", "gateway_address", "gateway_token", "roles", "claims_json", "user_verified", "access_token", "job_id")
    CALLER_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    GATEWAY_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    GATEWAY_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ROLES_FIELD_NUMBER: _ClassVar[int]
    CLAIMS_JSON_FIELD_NUMBER: _ClassVar[int]
    USER_VERIFIED_FIELD_NUMBER: _ClassVar[int]
    ACCESS_TOKEN_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    caller: str
    user: str
    session: str
    trace_id: str
    idempotency_key: str
    timeout: float
    gateway_address: str
    gateway_token: str
    roles: _containers.RepeatedScalarFieldContainer[str]
    claims_json: str
    user_verified: bool
    access_token: str
    job_id: str
    def __init__(self, caller: _Optional[str] = ..., user: _Optional[str] = ..., session: _Optional[str] = ..., trace_id: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., timeout: _Optional[float] = ..., gateway_address: _Optional[str] = ..., gateway_token: _Optional[str] = ..., roles: _Optional[_Iterable[str]] = ..., claims_json: _Optional[str] = ..., user_verified: bool = ..., access_token: _Optional[str] = ..., job_id: _Optional[str] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ("message", "done", "total")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    message: str
    done: float
    total: float
    def __init__(self, message: _Optional[str] = ..., done: _Optional[float] = ..., total: _Optional[float] = ...) -> None: ...

class SkillServiceInvokeRequest(_message.Message):
    __slots__ = ("skill", "version", "digest", "instance", "arguments_json", "context", "inline_bytes", "run_id", "action")
    SKILL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_JSON_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    INLINE_BYTES_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    skill: str
    version: str
    digest: str
    instance: str
    arguments_json: str
    context: CallContext
    inline_bytes: int
    run_id: str
    action: RunAction
    def __init__(self, skill: _Optional[str] = ..., version: _Optional[str] = ..., digest: _Optional[str] = ..., instance: _Optional[str] = ..., arguments_json: _Optional[str] = ..., context: _Optional[_Union[CallContext, _Mapping]] = ..., inline_bytes: _Optional[int] = ..., run_id: _Optional[str] = ..., action: _Optional[_Union[RunAction, str]] = ...) -> None: ...

class SkillServiceInvokeResponse(_message.Message):
    __slots__ = ("data_json", "error", "kept")
    DATA_JSON_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    data_json: str
    error: Error
    kept: KeptOutcome
    def __init__(self, data_json: _Optional[str] = ..., error: _Optional[_Union[Error, _Mapping]] = ..., kept: _Optional[_Union[KeptOutcome, _Mapping]] = ...) -> None: ...

class KeptOutcome(_message.Message):
    __slots__ = ("id", "bytes")
    ID_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    id: str
    bytes: int
    def __init__(self, id: _Optional[str] = ..., bytes: _Optional[int] = ...) -> None: ...
