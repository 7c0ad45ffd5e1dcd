from skillway.protos import skill_pb2 as _skill_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ListSkillsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListSkillsResponse(_message.Message):
    __slots__ = ("skills",)
    SKILLS_FIELD_NUMBER: _ClassVar[int]
    skills: _containers.RepeatedCompositeFieldContainer[SkillListing]
    def __init__(self, skills: _Optional[_Iterable[_Union[SkillListing, _Mapping]]] = ...) -> None: ...

class SkillListing(_message.Message):
    __slots__ = ("name", "versions", "description")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    name: str
    versions: _containers.RepeatedCompositeFieldContainer[VersionListing]
    description: str
    def __init__(self, name: _Optional[str] = ..., versions: _Optional[_Iterable[_Union[VersionListing, _Mapping]]] = ..., description: _Optional[str] = ...) -> None: ...

class VersionListing(_message.Message):
    __slots__ = ("version", "weight", "instances", "disabled")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    INSTANCES_FIELD_NUMBER: _ClassVar[int]
    DISABLED_FIELD_NUMBER: _ClassVar[int]
    version: str
    weight: float
    instances: _containers.RepeatedCompositeFieldContainer[InstanceListing]
    disabled: bool
    def __init__(self, version: _Optional[str] = ..., weight: _Optional[float] = ..., instances: _Optional[_Iterable[_Union[InstanceListing, _Mapping]]] = ..., disabled: bool = ...) -> None: ...

class InstanceListing(_message.Message):
    __slots__ = ("id", "address", "healthy")
    ID_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    HEALTHY_FIELD_NUMBER: _ClassVar[int]
    id: str
    address: str
    healthy: bool
    def __init__(self, id: _Optional[str] = ..., address: _Optional[str] = ..., healthy: bool = ...) -> None: ...

class GetContractRequest(_message.Message):
    __slots__ = ("skill", "version")
    SKILL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    skill: str
    version: str
    def __init__(self, skill: _Optional[str] = ..., version: _Optional[str] = ...) -> None: ...

class GetContractResponse(_message.Message):
    __slots__ = ("contract",)
    CONTRACT_FIELD_NUMBER: _ClassVar[int]
    contract: _skill_pb2.Contract
    def __init__(self, contract: _Optional[_Union[_skill_pb2.Contract, _Mapping]] = ...) -> None: ...

class ListToolsRequest(_message.Message):
    __slots__ = ("session", "query", "limit")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    session: str
    query: str
    limit: int
    def __init__(self, session: _Optional[str] = ..., query: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class ListToolsResponse(_message.Message):
    __slots__ = ("tools",)
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    tools: _containers.RepeatedCompositeFieldContainer[Tool]
    def __init__(self, tools: _Optional[_Iterable[_Union[Tool, _Mapping]]] = ...) -> None: ...

class Tool(_message.Message):
    __slots__ = ("name", "description", "parameters_json", "version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_JSON_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    parameters_json: str
    version: str
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., parameters_json: _Optional[str] = ..., version: _Optional[str] = ...) -> None: ...

class InvokeRequest(_message.Message):
    __slots__ = ("skill", "arguments_json", "session", "version", "idempotency_key", "compensation")
    SKILL_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_JSON_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    COMPENSATION_FIELD_NUMBER: _ClassVar[int]
    skill: str
    arguments_json: str
    session: str
    version: str
    idempotency_key: str
    compensation: bool
    def __init__(self, skill: _Optional[str] = ..., arguments_json: _Optional[str] = ..., session: _Optional[str] = ..., version: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., compensation: bool = ...) -> None: ...

class InvokeResponse(_message.Message):
    __slots__ = ("status", "data_json", "error", "skill", "version", "instance", "trace_id")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    DATA_JSON_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    SKILL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    status: str
    data_json: str
    error: _skill_pb2.Error
    skill: str
    version: str
    instance: str
    trace_id: str
    def __init__(self, status: _Optional[str] = ..., data_json: _Optional[str] = ..., error: _Optional[_Union[_skill_pb2.Error, _Mapping]] = ..., skill: _Optional[str] = ..., version: _Optional[str] = ..., instance: _Optional[str] = ..., trace_id: _Optional[str] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("id", "skill", "version", "state", "progress", "result", "message", "approval_id", "trace_id", "created_at", "changed_at")
    ID_FIELD_NUMBER: _ClassVar[int]
    SKILL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_ID_FIELD_NUMBER: _ClassVar[int]
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    CHANGED_AT_FIELD_NUMBER: _ClassVar[int]
    id: str
    skill: str
    version: str
    state: str
    progress: _skill_pb2.Progress
    result: InvokeResponse
    message: str
    approval_id: str
    trace_id: str
    created_at: float
    changed_at: float
    def __init__(self, id: _Optional[str] = ..., skill: _Optional[str] = ..., version: _Optional[str] = ..., state: _Optional[str] = ..., progress: _Optional[_Union[_skill_pb2.Progress, _Mapping]] = ..., result: _Optional[_Union[InvokeResponse, _Mapping]] = ..., message: _Optional[str] = ..., approval_id: _Optional[str] = ..., trace_id: _Optional[str] = ..., created_at: _Optional[float] = ..., changed_at: _Optional[float] = ...) -> None: ...

class StartJobRequest(_message.Message):
    __slots__ = ("call",)
    CALL_FIELD_NUMBER: _ClassVar[int]
    call: InvokeRequest
    def __init__(self, call: _Optional[_Union[InvokeRequest, _Mapping]] = ...) -> None: ...

class StartJobResponse(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: Job
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ...) -> None: ...

class GetJobRequest(_message.Message):
    __slots__ = ("id", "wait")
    ID_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    id: str
    wait: float
    def __init__(self, id: _Optional[str] = ..., wait: _Optional[float] = ...) -> None: ...

class GetJobResponse(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: Job
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ...) -> None: ...

class ListJobsRequest(_message.Message):
    __slots__ = ("state", "before", "limit")
    STATE_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    state: str
    before: str
    limit: int
    def __init__(self, state: _Optional[str] = ..., before: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class ListJobsResponse(_message.Message):
    __slots__ = ("jobs",)
    JOBS_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    def __init__(self, jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ...) -> None: ...

class CancelJobRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class CancelJobResponse(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: Job
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ...) -> None: ...

class ResumeJobRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class ResumeJobResponse(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: Job
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ...) -> None: ...

class ToolCall(_message.Message):
    __slots__ = ("id", "name", "arguments_json")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_JSON_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    arguments_json: str
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., arguments_json: _Optional[str] = ...) -> None: ...

class RunToolCallsRequest(_message.Message):
    __slots__ = ("tool_calls", "session", "idempotency_key")
    TOOL_CALLS_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    tool_calls: _containers.RepeatedCompositeFieldContainer[ToolCall]
    session: str
    idempotency_key: str
    def __init__(self, tool_calls: _Optional[_Iterable[_Union[ToolCall, _Mapping]]] = ..., session: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class ToolMessage(_message.Message):
    __slots__ = ("tool_call_id", "content")
    TOOL_CALL_ID_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    tool_call_id: str
    content: str
    def __init__(self, tool_call_id: _Optional[str] = ..., content: _Optional[str] = ...) -> None: ...

class RunToolCallsResponse(_message.Message):
    __slots__ = ("messages", "results")
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    messages: _containers.RepeatedCompositeFieldContainer[ToolMessage]
    results: _containers.RepeatedCompositeFieldContainer[InvokeResponse]
    def __init__(self, messages: _Optional[_Iterable[_Union[ToolMessage, _Mapping]]] = ..., results: _Optional[_Iterable[_Union[InvokeResponse, _Mapping]]] = ...) -> None: ...

class ApproveRequest(_message.Message):
    __slots__ = ("approval_id", "approve")
    APPROVAL_ID_FIELD_NUMBER: _ClassVar[int]
    APPROVE_FIELD_NUMBER: _ClassVar[int]
    approval_id: str
    approve: bool
    def __init__(self, approval_id: _Optional[str] = ..., approve: bool = ...) -> None: ...

class ApproveResponse(_message.Message):
    __slots__ = ("result", "state")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    result: InvokeResponse
    state: str
    def __init__(self, result: _Optional[_Union[InvokeResponse, _Mapping]] = ..., state: _Optional[str] = ...) -> None: ...

class GetApprovalRequest(_message.Message):
    __slots__ = ("approval_id",)
    APPROVAL_ID_FIELD_NUMBER: _ClassVar[int]
    approval_id: str
    def __init__(self, approval_id: _Optional[str] = ...) -> None: ...

class GetApprovalResponse(_message.Message):
    __slots__ = ("state", "message", "result")
    STATE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    state: str
    message: str
    result: InvokeResponse
    def __init__(self, state: _Optional[str] = ..., message: _Optional[str] = ..., result: _Optional[_Union[InvokeResponse, _Mapping]] = ...) -> None: ...

class ChatMessage(_message.Message):
    __slots__ = ("role", "content")
    ROLE_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    role: str
    content: str
    def __init__(self, role: _Optional[str] = ..., content: _Optional[str] = ...) -> None: ...

class ChatRequest(_message.Message):
    __slots__ = ("messages", "model", "session", "idempotency_key", "parameters_json")
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_JSON_FIELD_NUMBER: _ClassVar[int]
    messages: _containers.RepeatedCompositeFieldContainer[ChatMessage]
    model: str
    session: str
    idempotency_key: str
    parameters_json: str
    def __init__(self, messages: _Optional[_Iterable[_Union[ChatMessage, _Mapping]]] = ..., model: _Optional[str] = ..., session: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., parameters_json: _Optional[str] = ...) -> None: ...

class ChatEnd(_message.Message):
    __slots__ = ("finish_reason", "prompt_tokens", "completion_tokens", "trace_id")
    FINISH_REASON_FIELD_NUMBER: _ClassVar[int]
    PROMPT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    COMPLETION_TOKENS_FIELD_NUMBER: _ClassVar[int]
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    trace_id: str
    def __init__(self, finish_reason: _Optional[str] = ..., prompt_tokens: _Optional[int] = ..., completion_tokens: _Optional[int] = ..., trace_id: _Optional[str] = ...) -> None: ...

class ChatResponse(_message.Message):
    __slots__ = ("text", "progress", "end")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    text: str
    progress: str
    end: ChatEnd
    def __init__(self, text: _Optional[str] = ..., progress: _Optional[str] = ..., end: _Optional[_Union[ChatEnd, _Mapping]] = ...) -> None: ...

class SendFeedbackRequest(_message.Message):
    __slots__ = ("trace_id", "score")
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    trace_id: str
    score: float
    def __init__(self, trace_id: _Optional[str] = ..., score: _Optional[float] = ...) -> None: ...

class SendFeedbackResponse(_message.Message):
    __slots__ = ("calls", "counted")
    CALLS_FIELD_NUMBER: _ClassVar[int]
    COUNTED_FIELD_NUMBER: _ClassVar[int]
    calls: int
    counted: int
    def __init__(self, calls: _Optional[int] = ..., counted: _Optional[int] = ...) -> None: ...
