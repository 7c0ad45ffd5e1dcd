# The bodies of paths.yaml. document.py adds a schema for each of the code's enums.
Name: {type: string, pattern: "^[A-Za-z_][A-Za-z0-9_-]{0,63}$", examples: [get_weather]}
Version:
  type: string
  description: A semantic version, which may name a build.
  examples: [1.0.0, 1.0.0+4f2a9c1]
Reason: {type: string, maxLength: 500, description: "Why, for the history."}
Revision:
  type: integer
  description: >-
    The request gets `conflict` unless the route is still at this revision. With a pattern or a
    rollout's id, it is the route of the first skill by name.
Weights:
  type: object
  description: Per cent of calls for each version, adding up to 100.
  additionalProperties: &percent {type: number, minimum: 0, maximum: 100}
  examples: [{1.0.0: 90, 2.0.0: 10}]
Probe:
  type: object
  required: [status]
  properties:
    status: {type: string, enum: [ok, starting, draining]}
Identity:
  type: object
  required: [caller, user, roles, skills, admin, open]
  properties:
    caller: &text {type: string}
    user: &maybeText {type: [string, "null"]}
    roles: &texts {type: array, items: {type: string}}
    skills: {<<: *texts, description: Patterns of the names that it may call.}
    admin: {<<: *texts, description: Patterns of the names that it administers.}
    open: {type: boolean, description: "The gateway has no callers, and asks for no key."}
ResourceMetadata:
  type: object
  required: [resource, resource_name, authorization_servers, bearer_methods_supported]
  properties:
    resource: *text
    resource_name: *text
    authorization_servers: *texts
    bearer_methods_supported: *texts
    scopes_supported: *texts
    skillway_sign_in:
      type: object
      description: What the console and `skillway login` ask the issuer for. Needs `oidc.client_id`.
      required: [client_id]
      properties: {client_id: *text, scope: *text, resource: *text}

# Skills
Skills:
  type: object
  required: [skills]
  properties:
    skills: {type: array, items: {$ref: "#/components/schemas/Skill"}}
Skill:
  type: object
  required: [name, description, rollout, versions]
  properties:
    name: &name {$ref: "#/components/schemas/Name"}
    description: *text
    rollout:
      description: The state of its latest rollout.
      anyOf: [{$ref: "#/components/schemas/RolloutState"}, {type: "null"}]
    versions: {type: array, items: {$ref: "#/components/schemas/SkillVersion"}}
SkillVersion:
  type: object
  required: [version, weight, effect, stable, disabled, breaking, standing_in, instances]
  properties:
    version: &version {$ref: "#/components/schemas/Version"}
    weight: *percent
    effect: {$ref: "#/components/schemas/Effect"}
    stable: &flag {type: boolean}
    disabled: *flag
    breaking: {type: boolean, description: It would break callers of the stable version.}
    standing_in: {type: boolean, description: It takes the calls of versions that have drained.}
    instances: {type: array, items: {$ref: "#/components/schemas/Instance"}}
Instance:
  type: object
  required: [id, address, healthy, ejected]
  properties:
    id: *text
    address: *text
    healthy: *flag
    ejected: {type: boolean, description: Its breaker is open on this gateway.}
Contract:
  type: object
  required: [name, version, description, input_schema]
  properties:
    name: *name
    version: *version
    description: *text
    input_schema: &object {type: object}
    output_schema: &maybeObject {type: [object, "null"]}
    effect: {$ref: "#/components/schemas/Effect"}
    confirm: {type: [boolean, "null"]}
    timeout: {type: number, description: Seconds.}
    durable: {type: boolean, description: "It always runs as a job, and is run again after a crash."}
    tags: *texts
    keywords: *texts
    examples: {type: array, items: {}}
    requires: *texts
    provides: *texts
    depends_on: {type: object, additionalProperties: *text, description: Each skill's major version.}
CheckRequest:
  type: object
  additionalProperties: false
  required: [contract]
  properties:
    contract: {$ref: "#/components/schemas/Contract"}
  examples:
    - contract: {name: get_weather, version: 3.0.0, description: Weather., input_schema: {type: object}}
Comparison:
  type: object
  required: [skill, old, new, breaking, differences]
  properties:
    skill: *name
    old: {<<: *maybeText, description: Null for a skill that is new.}
    new: *version
    breaking: *flag
    verdict:
      description: Only a check has it.
      type: string
      enum: [new, unchanged, compatible, breaking, clash]
    differences:
      type: array
      items:
        type: object
        required: [path, reason, text, breaking, dependants]
        properties: {path: *text, reason: *text, text: *text, breaking: *flag, dependants: *texts}
Tools:
  type: object
  required: [tools]
  properties:
    tools:
      type: array
      items:
        type: object
        required: [type, function]
        properties:
          type: {const: function}
          function:
            type: object
            required: [name, description, parameters]
            properties: {name: *name, description: *text, parameters: *object}

# Calls
InvokeRequest:
  type: object
  additionalProperties: false
  properties:
    arguments: *object
    session: &session {type: [string, "null"], maxLength: 256}
    version:
      <<: *maybeText
      description: A build such as `1.0.0+4f2a9c1`, a version with all of its builds, or a major one such as `1`.
  examples: [{arguments: {city: Beijing}}]
Result:
  type: object
  required: [status, data, error, skill, version, instance, trace_id]
  properties:
    status: {$ref: "#/components/schemas/Status"}
    data: {description: What the skill returned.}
    error: {anyOf: [{$ref: "#/components/schemas/Failure"}, {type: "null"}]}
    skill: *text
    version: *maybeText
    instance: *maybeText
    trace_id: *text
    state: {$ref: "#/components/schemas/ApprovalState", description: Only in the reply to an answer.}
Failure:
  type: object
  required: [code, stage, message, retryable]
  properties:
    code: {$ref: "#/components/schemas/Code"}
    stage: {$ref: "#/components/schemas/Stage"}
    message: *text
    retryable: {type: boolean, description: Sending the same request again is safe.}
    details: *object
    approval_id: *text
ToolCall:
  type: object
  required: [id, function]
  properties:
    id: *text
    type: {const: function}
    function:
      type: object
      required: [name, arguments]
      properties:
        name: *text
        arguments: {type: string, description: JSON text.}
  examples: [{id: call_1, function: {name: get_weather, arguments: '{"city": "Beijing"}'}}]
ToolCallsRequest:
  type: object
  required: [tool_calls]
  properties:
    tool_calls: &toolCalls {type: array, items: {$ref: "#/components/schemas/ToolCall"}}
    session: *session
ToolResults:
  type: object
  required: [messages, results]
  properties:
    messages:
      type: array
      items:
        type: object
        required: [role, tool_call_id, content]
        properties: {role: {const: tool}, tool_call_id: *text, content: *text}
    results: {type: array, items: {$ref: "#/components/schemas/Result"}}
Approvals:
  type: object
  required: [approvals]
  properties:
    approvals: {type: array, items: {$ref: "#/components/schemas/Approval"}}
Approval:
  type: object
  required:
    [id, state, message, skill, version, arguments, defaults, caller, user, user_verified, origin, approvers,
     approved_by, may_approve, may_decline, created_at, expires_at]
  properties:
    id: *text
    state: {$ref: "#/components/schemas/ApprovalState"}
    message: *text
    skill: *name
    version: *version
    arguments: {type: object, description: With secret fields masked.}
    defaults: {type: object, description: Those of the fields that the call leaves out.}
    caller: *text
    user: *maybeText
    user_verified: *flag
    origin: {$ref: "#/components/schemas/Origin"}
    approvers:
      type: array
      description: For each rule that holds it, who may approve. Empty if its asker may.
      items: *texts
    approved_by: {type: array, items: {type: object, properties: {caller: *text, user: *maybeText}}}
    may_approve: *flag
    may_decline: *flag
    created_at: &time {type: string, format: date-time}
    expires_at: *time
    result: {$ref: "#/components/schemas/Result", description: "For its asker, once it has run."}
Answer:
  type: object
  additionalProperties: false
  properties:
    approve:
      type: [boolean, "null"]
      description: Its asker may leave this out, to bring a fresh token for a call that is approved.
FeedbackRequest:
  type: object
  additionalProperties: false
  required: [trace_id, score]
  properties:
    trace_id: {type: string, pattern: "^[0-9a-fA-F]{32}$", description: From a result.}
    score: {type: number, minimum: 0, maximum: 1, description: 1 is the best.}
FeedbackReceipt:
  type: object
  required: [calls, counted]
  properties:
    calls: {type: integer, description: The trace's calls that the sender may score.}
    counted: {type: integer, description: Those of them that count in a rollout.}

# Jobs
JobId: {type: string, pattern: "^[0-9a-f.]{1,400}$"}
Jobs:
  type: object
  required: [jobs]
  properties:
    jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
Job:
  type: object
  required:
    [id, skill, version, state, trace_id, created_at, changed_at, progress, result, message, approval_id]
  properties:
    id: {$ref: "#/components/schemas/JobId"}
    skill: *name
    version: *version
    state: {$ref: "#/components/schemas/JobState"}
    trace_id: *text
    created_at: *time
    changed_at: *time
    progress:
      description: The latest that the skill has reported.
      anyOf: [{$ref: "#/components/schemas/Progress"}, {type: "null"}]
    result:
      description: Once it has ended, whether or not it succeeded. Null in a list.
      anyOf: [{$ref: "#/components/schemas/Result"}, {type: "null"}]
    message: {type: string, description: "What it waits for, or that it is being cancelled."}
    approval_id: {<<: *maybeText, description: The approval that it waits for.}
Progress:
  type: object
  required: [message, done, total]
  properties:
    message: *text
    done: {type: [number, "null"]}
    total: {type: [number, "null"]}

# Chat and MCP
ChatRequest:
  type: object
  description: Other fields go to the model as they are.
  required: [messages]
  properties:
    messages: {type: array, minItems: 1, items: {$ref: "#/components/schemas/ChatMessage"}}
    model: *maybeText
    tools: {type: array, items: *object, description: "The client's own, whose calls it gets back."}
    tool_choice: {anyOf: [{type: string, enum: [none, auto, required]}, *object]}
    stream: *flag
    stream_options: {type: object, properties: {include_usage: *flag}}
    session: *session
  examples: [{messages: [{role: user, content: "Will it rain in Beijing?"}]}]
ChatMessage:
  type: object
  required: [role]
  properties:
    role: {type: string, enum: [system, developer, user, assistant, tool]}
    content: {type: [string, array, "null"], items: *object}
    tool_calls: *toolCalls
    tool_call_id: *text
ChatCompletion:
  type: object
  required: [id, object, created, model, choices, usage]
  properties:
    id: {type: string, description: "`chatcmpl-` and the trace id."}
    object: {const: chat.completion}
    created: &count {type: integer, minimum: 0}
    model: *text
    choices:
      type: array
      items:
        type: object
        required: [index, message, finish_reason]
        properties:
          index: *count
          message: {$ref: "#/components/schemas/ChatMessage"}
          finish_reason: *text
    usage:
      type: object
      properties: {prompt_tokens: *count, completion_tokens: *count, total_tokens: *count}
ChatError:
  type: object
  required: [error]
  properties:
    error:
      type: object
      required: [message, type, code]
      properties: {message: *text, type: *text, code: *text, param: *maybeText}
Models:
  type: object
  required: [object, data]
  properties:
    object: {const: list}
    data: {type: array, items: {type: object, required: [id], properties: {id: *text}}}
JsonRpc:
  type: object
  required: [jsonrpc]
  properties:
    jsonrpc: {const: "2.0"}
    id: {type: [string, integer, "null"]}
    method: *text
    params: *object
    result: *object
    error:
      type: object
      required: [code, message]
      properties: {code: {type: integer}, message: *text, data: {}}
  examples: [{jsonrpc: "2.0", id: 1, method: tools/list}]

# Routes
Route:
  type: object
  required:
    [skill, revision, weights, stable, withdrawn, disabled, retired, action, by, user, reason, at, figures]
  properties:
    skill: *name
    revision: *count
    weights: {$ref: "#/components/schemas/Weights"}
    stable: *version
    withdrawn: {<<: *texts, description: Rolled back or set to 0 by hand.}
    disabled: {<<: *texts, description: "`*` is every version."}
    retired: *texts
    action: {$ref: "#/components/schemas/Action"}
    by: *text
    user: *maybeText
    reason: *text
    at: *time
    figures: &figures
      <<: *maybeObject
      description: What a rollout's change was based on.
      properties:
        evidence: {$ref: "#/components/schemas/Evidence"}
        shadow: {$ref: "#/components/schemas/Shadow"}
        replay: {$ref: "#/components/schemas/Replay"}
History:
  type: object
  required: [history]
  properties:
    history: {type: array, items: {$ref: "#/components/schemas/Route"}}
SplitRequest:
  type: object
  additionalProperties: false
  required: [weights]
  properties:
    weights: {$ref: "#/components/schemas/Weights"}
    allow_breaking: *flag
    reason: &reason {$ref: "#/components/schemas/Reason"}
    revision: &revision {$ref: "#/components/schemas/Revision"}
SwitchRequest:
  type: object
  additionalProperties: false
  properties:
    version: {<<: *maybeText, minLength: 1, description: "Without it, every version."}
    reason: *reason
    revision: *revision

# Rollouts
RolloutRequest:
  type: object
  description: An option that is left out comes from `rollouts` in the gateway's config, if it is there.
  additionalProperties: false
  required: [version]
  properties:
    version: &canary
      type: string
      description: An exact version, or `+ID` for each skill's version of that build.
      examples: [1.1.0, +4f2a9c1]
    steps: {type: array, items: *percent, description: "The canary's weights. Otherwise 5, 25, 50 and 100."}
    soak: {type: number, minimum: 0, description: The least seconds that a step lasts. Otherwise 60.}
    within:
      type: [string, number]
      description: Decide by then. Seconds, or a number with `s`, `m`, `h` or `d`. At most 90 days.
      examples: [7d]
    replay:
      type: integer
      minimum: 0
      maximum: 10000
      description: First replay up to so many recorded calls of each read skill. 0 is none.
    shadow: {type: boolean, description: First send it copies of live reads.}
    accept: &accept
      type: array
      maxItems: 100
      description: Fields that are meant to change.
      items: {type: string, examples: [output.total]}
    judge: {type: string, description: A read skill that scores answers from 0 to 1. Empty is none.}
    first:
      type: array
      maxItems: 100
      description: Who gets the canary before any other.
      items: {type: string, pattern: "^(role|user|caller):.", examples: ["role:beta"]}
    allow_breaking: *flag
    reason: *reason
    revision: *revision
  examples: [{version: 2.0.0}]
Order:
  type: object
  additionalProperties: false
  properties: {reason: *reason, revision: *revision}
Rollouts:
  type: object
  required: [rollouts]
  properties:
    rollouts: {type: array, items: {$ref: "#/components/schemas/Rollout"}}
Rollout:
  type: object
  description: "`revision`, `canary` and `stable` are those of `skill`. The evidence is of all its skills."
  required:
    [id, skill, revision, skills, uncalled, canary, stable, state, weight, reason, steps, sources,
     step, shadowing, breaking, started_at, soak, deadline, watched_until, judge, first, accept,
     changed, needs, evidence, shadow, replay]
  properties:
    id: *text
    skill: *name
    revision: *count
    skills: *texts
    uncalled: &uncalled {<<: *texts, description: "Of several skills, those whose canary has had no call."}
    canary: *version
    stable: *version
    state: &state {$ref: "#/components/schemas/RolloutState"}
    weight: *percent
    reason: *text
    steps: {type: array, items: *percent, description: The canary's weight at each step.}
    sources:
      type: array
      description: Where each step's evidence comes from. All but `live` are at weight 0.
      items: {$ref: "#/components/schemas/Source"}
    step: {<<: *count, description: An index into `steps` and `sources`.}
    shadowing: *flag
    breaking: *flag
    started_at: *time
    soak: {type: number}
    deadline:
      <<: &maybeTime {type: [string, "null"], format: date-time}
      description: From `within`. Resuming moves it by the length of the pause.
    watched_until: {<<: *maybeTime, description: The end of the watch after an automatic promotion.}
    judge: *maybeText
    first: *texts
    accept: {<<: *texts, description: "Paths. One that `resume` accepted follows its skill and a space."}
    changed: &changed
      type: array
      description: The fields for which it is paused.
      items: {type: object, required: [skill, path], properties: {skill: *name, path: *text}}
    needs:
      <<: *maybeObject
      description: What the step still waits for.
      required: [more, unit, seconds]
      properties:
        more: *count
        unit: &unit {type: string, enum: [calls, sessions]}
        seconds: *count
    evidence: {anyOf: [{$ref: "#/components/schemas/Evidence"}, {type: "null"}]}
    shadow: {anyOf: [{$ref: "#/components/schemas/Shadow"}, {type: "null"}]}
    replay: {anyOf: [{$ref: "#/components/schemas/Replay"}, {type: "null"}]}
    history:
      type: array
      description: Each change, the oldest first. Only a GET by id has it.
      items:
        type: object
        required: [at, event, action, by, state, step, weight, reason, figures]
        properties:
          at: *time
          event: {type: string, description: "`started`, `advanced`, `resumed`, `watch_ended` or the new state."}
          action: {$ref: "#/components/schemas/Action"}
          by: *text
          state: *state
          step: *count
          weight: *percent
          reason: *text
          figures: *figures
Evidence:
  type: object
  description: The counts of one step, summed over gateways.
  required: [weight, unit, canary, stable, signals]
  properties:
    weight: *percent
    unit: *unit
    sent_back: {<<: *count, description: Sessions that were taken off the canary in this step.}
    uncalled: *uncalled
    canary: {$ref: "#/components/schemas/Arm"}
    stable: {$ref: "#/components/schemas/Arm"}
    signals:
      type: array
      items:
        type: object
        required: [name, verdict, canary, stable, needs]
        properties:
          name: {$ref: "#/components/schemas/Signal"}
          verdict: {$ref: "#/components/schemas/Verdict"}
          canary: {$ref: "#/components/schemas/Sample"}
          stable: {$ref: "#/components/schemas/Sample"}
          needs: *count
Arm:
  type: object
  required: [count, latency_ms, shown, picked, pick_rate]
  properties:
    count: *count
    latency_ms: {$ref: "#/components/schemas/Latency"}
    shown: *count
    picked: *count
    pick_rate: &maybeNumber {type: [number, "null"]}
Sample:
  type: object
  description: For the signal `score`, `bad` is the sum of 1 - score, so the mean score is 1 - `rate`.
  required: [bad, total, rate]
  properties: {bad: *count, total: *count, rate: *maybeNumber}
Latency:
  type: object
  required: [p50, p90, p99]
  properties: {p50: *maybeNumber, p90: *maybeNumber, p99: *maybeNumber}
Shadow:
  type: object
  required: [copied, skipped, refused, compared, differing, fields, canary, stable]
  properties:
    copied: *count
    skipped: *count
    refused: *count
    compared: *count
    differing: *count
    fields: &fields {type: array, items: {$ref: "#/components/schemas/DifferingField"}}
    canary: &shadowed
      type: object
      required: [failures, latency_ms]
      properties: {failures: *count, latency_ms: {$ref: "#/components/schemas/Latency"}}
    stable: *shadowed
DifferingField:
  type: object
  required: [path, count]
  properties:
    skill: *name
    path: {type: string, examples: ["output.days[].high", error]}
    count: {<<: *count, description: The calls in which the two versions' answers differed here.}
    only_canary: {<<: *count, description: Those in which the canary's was the odd one out.}
    only_stable: {<<: *count, description: Those in which one of the stable version's was.}
Replay:
  type: object
  required: [done, replayed, differing, fields, left_out]
  properties: &replayed
    done: *flag
    replayed: *count
    differing: *count
    fields: *fields
    left_out:
      type: array
      items:
        type: object
        required: [skill, reason, calls]
        properties:
          skill: *name
          reason: *text
          calls: {type: [integer, "null"], description: Null if the whole skill was left out.}
ReplayRequest:
  type: object
  additionalProperties: false
  required: [version]
  properties:
    version: *canary
    calls: {type: integer, minimum: 1, maximum: 10000, default: 200, description: Of each skill.}
    accept: *accept
  examples: [{version: 2.0.0, calls: 50}]
ReplayResult:
  type: object
  required: [done, replayed, differing, fields, left_out, skills, changed]
  properties:
    <<: *replayed
    skills: *texts
    changed: {<<: *changed, description: "The fields that have clearly changed, and were not accepted."}

# Audit
AuditPage:
  type: object
  required: [records, cursor]
  properties:
    records: {type: array, items: {$ref: "#/components/schemas/AuditRecord"}}
    cursor: {<<: *maybeText, description: For the next page. Null on the last.}
AuditRecord:
  type: object
  description: Which optional fields it has depends on its kind.
  required: [id, at, kind, caller, user, skill, version, outcome, trace_id]
  properties:
    id: *text
    at: *time
    kind: {$ref: "#/components/schemas/Kind"}
    caller: *text
    user: *maybeText
    skill: *text
    version: *maybeText
    outcome: {type: string, description: "`success`, `started`, an error's code, an answer or an action."}
    trace_id: *text
    stage: {$ref: "#/components/schemas/Stage"}
    message: *text
    arguments: {description: With secret fields masked. A long read's are cut-off text. Null for a replay or a judge.}
    origin: {$ref: "#/components/schemas/Origin"}
    session: *maybeText
    parent: {<<: *maybeText, description: The id of the call that made this one.}
    seconds: {type: number}
    instance: *maybeText
    replayed: {type: boolean, description: It was answered from its idempotency key.}
    job: {$ref: "#/components/schemas/JobId", description: "The job that it is, or is a step of."}
    resumed: {type: boolean, description: It was taken up again after a wait or a crash.}
    purpose:
      description: Only a call that the gateway made for itself has it.
      type: string
      enum: [compensation, shadow, replay, judge]
    roles: {<<: *texts, description: Those of a caller that has a token and no key.}
    roles_cut: {type: boolean, description: "`roles` has only those that the config named."}
    claims: {type: object, description: Those that pass_claims or a rule names. Null if absent.}
    rollout:
      type: object
      description: The side of a rollout that served it, for which feedback counts.
      required: [id, step, canary, unit]
      properties: {id: *text, step: *count, canary: *flag, unit: *text}
    attempts:
      type: array
      items:
        type: object
        required: [version, instance, started_at, seconds, code, ran]
        properties:
          version: *version
          instance: *text
          started_at: {type: number, description: Unix time.}
          seconds: {type: number}
          code: {anyOf: [{$ref: "#/components/schemas/Code"}, {type: "null"}]}
          ran: {type: boolean, description: False only if it provably never started.}
    approval_id: *text
    asked_by: {type: object, properties: {caller: *text, user: *maybeText}}
    revision: *count
    weights: {$ref: "#/components/schemas/Weights"}
    request: {type: string, description: The method and path that were refused.}
