"""Contracts, errors and results to and from protobuf."""

from dataclasses import replace
from typing import Any

import grpc
import msgspec
from google.protobuf import any_pb2
from google.rpc import status_pb2

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, ContractError, Failure, Stage
from skillway.contracts.job import Job, JobState, Progress
from skillway.contracts.result import Result
from skillway.protos import gateway_pb2, skill_pb2

STATUS_DETAILS = "grpc-status-details-bin"
_MOST_DETAIL_BYTES = 4500


def contract_to_proto(contract: Contract) -> skill_pb2.Contract:
    output_schema = contract.output_schema
    message = skill_pb2.Contract(
        name=contract.name,
        version=contract.version,
        description=contract.description,
        input_schema_json=json_text.dumps(contract.input_schema),
        output_schema_json="" if output_schema is None else json_text.dumps(output_schema),
        effect=contract.effect,
        timeout=contract.timeout,
        tags=contract.tags,
        keywords=contract.keywords,
        examples_json=map(json_text.dumps, contract.examples),
        requires=contract.requires,
        provides=contract.provides,
        depends_on=contract.depends_on,
        durable=contract.durable,
    )
    if contract.confirm is not None:
        message.confirm = contract.confirm
    return message


def contract_from_proto(message: skill_pb2.Contract) -> Contract:
    def read(name: str, text: str) -> Any:
        try:
            return json_text.loads(text)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ContractError(f"{message.name}: {name} is not valid JSON ({error}).") from None

    optional = {"effect": message.effect, "timeout": message.timeout}
    return Contract.from_dict(
        {
            "name": message.name,
            "version": message.version,
            "description": message.description,
            "input_schema": read("input_schema_json", message.input_schema_json),
            "output_schema": read("output_schema_json", message.output_schema_json or "null"),
            "confirm": message.confirm if message.HasField("confirm") else None,
            "tags": list(message.tags),
            "keywords": list(message.keywords),
            "examples": [read("examples_json", text) for text in message.examples_json],
            "requires": list(message.requires),
            "provides": list(message.provides),
            "depends_on": dict(message.depends_on),
            "durable": message.durable,
        }
        | {name: value for name, value in optional.items() if value}
    )


def progress_to_proto(progress: Progress) -> skill_pb2.Progress:
    return skill_pb2.Progress(message=progress.message, done=progress.done, total=progress.total)


def progress_from_proto(message: skill_pb2.Progress) -> Progress:
    return Progress(
        message.message,
        message.done if message.HasField("done") else None,
        message.total if message.HasField("total") else None,
    )


def failure_to_proto(failure: Failure) -> skill_pb2.Error:
    return skill_pb2.Error(
        code=failure.code,
        stage=failure.stage,
        message=failure.message.encode(errors="replace").decode(),
        retryable=failure.retryable,
        details_json=json_text.dumps(failure.details) if failure.details else "",
        approval_id=failure.approval_id,
    )


def failure_from_proto(message: skill_pb2.Error) -> Failure:
    """Raises ValueError if the code, stage or details make no sense."""
    details = msgspec.json.decode(message.details_json or "null", type=dict[str, Any] | None)
    return Failure(
        Code(message.code),
        Stage(message.stage or Stage.EXECUTE),
        message.message,
        message.retryable,
        details,
        message.approval_id or None,
    )


def result_to_proto(result: Result) -> gateway_pb2.InvokeResponse:
    return gateway_pb2.InvokeResponse(
        status=result.status,
        data_json=result.data_json,
        error=failure_to_proto(result.error) if result.error else None,
        skill=result.skill,
        version=result.version,
        instance=result.instance,
        trace_id=result.trace_id,
    )


def result_from_proto(message: gateway_pb2.InvokeResponse) -> Result:
    return Result(
        message.skill,
        message.trace_id,
        message.data_json or "null",
        failure_from_proto(message.error) if message.HasField("error") else None,
        message.version or None,
        message.instance or None,
    )


def job_to_proto(job: Job) -> gateway_pb2.Job:
    return gateway_pb2.Job(
        id=job.id,
        skill=job.skill,
        version=job.version,
        state=job.state,
        progress=progress_to_proto(job.progress) if job.progress else None,
        result=result_to_proto(job.result) if job.result else None,
        message=job.message,
        approval_id=job.approval_id,
        trace_id=job.trace_id,
        created_at=job.created_at,
        changed_at=job.changed_at,
    )


def job_from_proto(message: gateway_pb2.Job) -> Job:
    return Job(
        message.id,
        message.skill,
        message.version,
        JobState(message.state),
        message.trace_id,
        message.created_at,
        message.changed_at,
        progress_from_proto(message.progress) if message.HasField("progress") else None,
        result_from_proto(message.result) if message.HasField("result") else None,
        message.message,
        message.approval_id or None,
    )


def result_to_status(result: Result, failure: Failure) -> status_pb2.Status:
    """Packs an error into a gRPC status. Clients refuse over 8 KiB, so a long error is cut."""
    details = {
        name: part for name, part in (failure.details or {}).items() if name != "input_schema"
    }
    shortened = replace(failure, details=None, message=failure.message[:1000])
    packed = any_pb2.Any()
    for error in (failure, replace(failure, details=details), shortened):
        packed.Pack(result_to_proto(replace(result, error=error)))
        if packed.ByteSize() <= _MOST_DETAIL_BYTES:
            break
    code = grpc.StatusCode[failure.code.grpc_status].value[0]
    summary = failure.message.encode(errors="replace")[:300].decode(errors="ignore")
    return status_pb2.Status(code=code, message=summary, details=[packed])


def result_from_error(error: Any, skill: str) -> Result:
    """The result in a failed RPC's metadata, or an error that says if the call may have run."""
    for key, value in error.trailing_metadata() or ():
        if key == STATUS_DETAILS:
            message = gateway_pb2.InvokeResponse()
            if any(part.Unpack(message) for part in status_pb2.Status.FromString(value).details):
                return result_from_proto(message)
    if "failed to connect to all addresses" in str(error.details()):
        what = skill or "the request"
        cause = f"Cannot reach the gateway, so {what} was not run ({error.details()})."
        return Result(skill, "", error=Failure(Code.UNAVAILABLE, Stage.ROUTE, cause, True))
    # gRPC itself refuses an oversized request, with the same status as for an oversized reply. Only
    # the text tells them apart.
    if str(error.details()).startswith(
        ("SERVER: Received message larger", "received metadata size")
    ):
        cause = (
            "The request was not run, since it is larger than the gateway's limits.request_bytes, "
            f"or its metadata than 64 KiB ({error.details()}). Send less."
        )
        return Result(skill, "", error=Failure(Code.TOO_LARGE, Stage.PARSE, cause))
    message_text = (
        f"The gateway gave no answer ({error.code().name}: {error.details()}), so the call may or "
        "may not have run. Send it again only if it is a read or has an idempotency key."
    )
    return Result(skill, "", error=Failure(Code.OUTCOME_UNKNOWN, Stage.EXECUTE, message_text))
