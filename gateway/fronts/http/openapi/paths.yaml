# document.py writes out these shorthands: `takes`, `may_take` and `gives` name the schema of a JSON
# body, and `refusals` lists the statuses that come with a Result, beside 400, 401, 403 and 503.
openapi: 3.1.0
info:
  title: skillway gateway
  description: >-
    Lists, calls and routes skills. A refusal has the form of a call's result. A gateway without
    callers needs no key, and serves loopback only.
  license: {name: Apache-2.0, identifier: Apache-2.0}
security:
  - key: []
tags:
  - {name: skills, description: What there is to call.}
  - {name: calls, description: "Calls, the approval of held ones, and feedback."}
  - {name: jobs, description: Calls that nobody has to wait for. Each is private to its caller and user.}
  - {name: chat, description: OpenAI's and MCP's protocols.}
  - {name: routes, description: Which version gets calls. For admins of the skill.}
  - {name: rollouts, description: Canaries that drive themselves. For admins of the skill.}
  - {name: gateway, description: The gateway itself.}

paths:
  /v1/skills:
    get:
      operationId: listSkills
      tags: [skills]
      summary: The skills that the caller may call, with versions, weights and instances
      gives: Skills
  /v1/skills/{name}:
    parameters: &skill
      - &name {$ref: "#/components/parameters/name"}
    get:
      operationId: getSkill
      tags: [skills]
      summary: One skill's versions, weights and instances
      gives: Skill
      refusals: [404]
    delete:
      operationId: retireSkill
      tags: [routes]
      summary: Retire every version
      parameters: &retiring
        - {$ref: "#/components/parameters/force"}
        - {name: reason, in: query, schema: {$ref: "#/components/schemas/Reason"}}
        - {name: revision, in: query, schema: {$ref: "#/components/schemas/Revision"}}
      gives: Route
      refusals: [404, 409]
  /v1/skills/{name}/versions/{version}:
    parameters:
      - *name
      - {name: version, in: path, required: true, schema: {$ref: "#/components/schemas/Version"}}
    get:
      operationId: getContract
      tags: [skills]
      summary: The contract of any version that was ever registered
      gives: Contract
      refusals: [404, 409]
    delete:
      operationId: retireVersion
      tags: [routes]
      summary: Retire a version that has no weight
      parameters: *retiring
      gives: Route
      refusals: [404, 409]
  /v1/skills/{name}/diff:
    parameters: *skill
    get:
      operationId: compareVersions
      tags: [skills]
      summary: How two versions' contracts differ
      parameters:
        - {name: old, in: query, required: true, schema: {$ref: "#/components/schemas/Version"}}
        - {name: new, in: query, required: true, schema: {$ref: "#/components/schemas/Version"}}
      gives: Comparison
      refusals: [404, 409]
  /v1/skills/{name}/check:
    parameters: *skill
    post:
      operationId: checkContract
      tags: [skills]
      summary: Whether a contract would break live callers. Nothing is stored
      takes: CheckRequest
      gives: Comparison
      refusals: [404, 409, 413]
  /v1/tools:
    get:
      operationId: listTools
      tags: [skills]
      summary: Skills as tools in OpenAI's form
      description: A session is pinned to the versions that it is shown.
      parameters:
        - {name: session, in: query, schema: {type: string, maxLength: 256}}
        - {name: query, in: query, description: The best matches come first., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100000}}
        - &user {$ref: "#/components/parameters/user"}
        - &session {$ref: "#/components/parameters/session"}
      gives: Tools

  /v1/skills/{name}/invoke:
    parameters:
      - *name
      - name: progress
        in: query
        description: Send the skill's progress ahead of its result.
        schema: {type: boolean}
    post:
      operationId: invoke
      tags: [calls]
      summary: Call a skill. Its arguments are validated strictly
      parameters: &calling
        - *user
        - *session
        - {$ref: "#/components/parameters/idempotencyKey"}
        - {$ref: "#/components/parameters/timeout"}
        - {$ref: "#/components/parameters/timeZone"}
        - {$ref: "#/components/parameters/traceparent"}
      takes: InvokeRequest
      responses:
        "200":
          description: >-
            The result. With `progress`, once the skill has reported some, it is lines of JSON:
            `{"progress": Progress}` for each report, and last the Result, which may be an error.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Result"}}
            application/x-ndjson: {}
      refusals: [404, 409, 413, 422, 428, 429, 502, 504]
  /v1/tool_calls:
    post:
      operationId: runToolCalls
      tags: [calls]
      summary: Clean a model's tool calls, and run them side by side
      description: A call that fails does so alone, in its own result.
      parameters: *calling
      takes: ToolCallsRequest
      gives: ToolResults
      refusals: [413]
  /v1/approvals:
    get:
      operationId: listApprovals
      tags: [calls]
      summary: The held calls that the caller asked for, may answer or is an admin of
      parameters: [*user]
      gives: Approvals
  /v1/approvals/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string, pattern: "^[0-9a-f]{24}$"}}
    get:
      operationId: getApproval
      tags: [calls]
      summary: What has become of a held call
      parameters: [*user]
      gives: Approval
      refusals: [404, 429]
    post:
      operationId: answerApproval
      tags: [calls]
      summary: Approve or decline a held call
      description: >-
        The reply is the call's result, without its data for a second person. That of a declined
        call is `forbidden`.
      parameters: [*user]
      may_take: Answer
      gives: Result
      responses:
        "202":
          description: The yes is recorded, and the call waits for another one or for a token.
          content: {application/json: {schema: {$ref: "#/components/schemas/Result"}}}
      refusals: [404, 409, 413, 422, 429, 502, 504]
  /v1/feedback:
    post:
      operationId: sendFeedback
      tags: [calls]
      summary: Score the calls of a trace, as evidence for a rollout
      description: >-
        Only their own caller and user may, or an admin of the skill. A later score for the same
        call replaces the earlier one.
      parameters: [*user]
      takes: FeedbackRequest
      gives: FeedbackReceipt
      refusals: [404, 413]

  /v1/skills/{name}/jobs:
    parameters: *skill
    post:
      operationId: startJob
      tags: [jobs]
      summary: Call a skill as a job
      description: >-
        Access, rules and arguments are checked first. A repeat under the same idempotency key gets
        the same job.
      parameters: *calling
      takes: InvokeRequest
      responses:
        "202":
          description: The job is stored.
          headers: {Location: {description: The job's path., schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
      refusals: [404, 409, 413, 422, 428, 429, 502, 504]
  /v1/jobs:
    get:
      operationId: listJobs
      tags: [jobs]
      summary: The caller's jobs, the newest first and without their results
      parameters:
        - {name: state, in: query, schema: {$ref: "#/components/schemas/JobState"}}
        - name: before
          in: query
          description: The last id of the page before.
          schema: &jobId {$ref: "#/components/schemas/JobId"}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 500, default: 100}}
        - *user
      gives: Jobs
  /v1/jobs/{id}:
    parameters: &job
      - {name: id, in: path, required: true, schema: *jobId}
      - *user
    get:
      operationId: getJob
      tags: [jobs]
      summary: How far a job has come. It is kept for seven days after its end
      parameters:
        - name: wait
          in: query
          description: Seconds to wait for it to end, or to begin waiting. More than 300 counts as 300.
          schema: {type: number, minimum: 0}
      gives: Job
      refusals: [404, 429]
    delete:
      operationId: cancelJob
      tags: [jobs]
      summary: Cancel a job
      description: >-
        Its result is `cancelled`, or `outcome_unknown` if it may still take effect. It is still
        `running` if its undo takes over 20 seconds. A job that has ended stays as it is.
      gives: Job
      refusals: [404, 429]
  /v1/jobs/{id}/resume:
    parameters: *job
    post:
      operationId: resumeJob
      tags: [jobs]
      summary: Give a job that waits for its user's token the one that this request carries
      gives: Job
      refusals: [404, 429]

  /v1/chat/completions:
    post:
      operationId: chat
      tags: [chat]
      summary: OpenAI's chat completions. The gateway runs the skills that the model calls
      parameters: *calling
      takes: ChatRequest
      responses:
        "200":
          description: The answer, or with `stream` its chunks.
          content:
            application/json: {schema: {$ref: "#/components/schemas/ChatCompletion"}}
            text/event-stream: {}
        "400": &chatError {$ref: "#/components/responses/ChatError"}
        "404": *chatError
        "409": *chatError
        "413": *chatError
        "422": *chatError
        "429": *chatError
        "502": *chatError
        "503": *chatError
        "504": *chatError
  /v1/models:
    get:
      operationId: listModels
      tags: [chat]
      summary: The model server's models, or none without one
      gives: Models
      responses:
        "400": *chatError
        "404": *chatError
        "429": *chatError
        "502": *chatError
        "503": *chatError
        "504": *chatError
  /mcp:
    parameters:
      - name: search
        in: query
        description: Offer a tool that searches and one that calls, not every skill.
        schema: {type: boolean}
      - *user
    post:
      operationId: sendMcpMessage
      tags: [chat]
      summary: MCP's Streamable HTTP
      takes: JsonRpc
      refusals: [413]
      responses:
        "200":
          description: The answer, at once or at the end of a stream.
          content:
            application/json: {schema: {$ref: "#/components/schemas/JsonRpc"}}
            text/event-stream: {}
        "202": {description: A notification or an answer was taken.}
        "400": &mcpError {$ref: "#/components/responses/McpError"}
        "404": *mcpError
    get:
      operationId: followMcpChanges
      tags: [chat]
      summary: The stream on which a client of MCP 2025 hears of changes
      refusals: [429]
      responses:
        "200":
          description: It lasts until the gateway drains.
          content: {text/event-stream: {}}
        "405": *mcpError

  /v1/skills/{name}/route:
    parameters: *skill
    get:
      operationId: getRoute
      tags: [routes]
      summary: The route
      gives: Route
      refusals: [404, 409]
    put:
      operationId: split
      tags: [routes]
      summary: Set the weights. This aborts a rollout
      takes: SplitRequest
      <<: &changesRoute {gives: Route, refusals: [404, 409, 413]}
  /v1/skills/{name}/history:
    parameters: *skill
    get:
      operationId: getHistory
      tags: [routes]
      summary: The route's revisions, the oldest first
      gives: History
      refusals: [404, 409]
  /v1/skills/{name}/undo:
    parameters: *skill
    post:
      operationId: undo
      tags: [routes]
      summary: Restore the weights from before the last split or rollout
      may_take: Order
      <<: *changesRoute
  /v1/skills/{name}/disable:
    parameters: *skill
    post:
      operationId: disable
      tags: [routes]
      summary: Stop all calls of a version, or of the skill
      takes: SwitchRequest
      <<: *changesRoute
  /v1/skills/{name}/enable:
    parameters: *skill
    post:
      operationId: enable
      tags: [routes]
      summary: Take back a disable or a retire
      takes: SwitchRequest
      <<: *changesRoute

  /v1/skills/{name}/rollout:
    get:
      parameters: *skill
      operationId: getRollout
      tags: [rollouts]
      summary: The latest rollout, with its evidence
      gives: Rollout
      refusals: [404, 409]
    post:
      operationId: startRollout
      tags: [rollouts]
      summary: Start a rollout of one skill, or of each matching skill that has the version
      description: It takes an admin of them all. The reply is the status of the first by name.
      parameters: &matching [{$ref: "#/components/parameters/pattern"}]
      takes: RolloutRequest
      gives: Rollout
      refusals: [404, 409, 413]
  /v1/skills/{name}/replay:
    parameters: *matching
    post:
      operationId: replay
      tags: [rollouts]
      summary: Compare a version's answers to recorded calls with the stable version's
      description: No route changes. The reply takes about a second for every ten calls.
      takes: ReplayRequest
      gives: ReplayResult
      refusals: [404, 409, 413]
  /v1/skills/{name}/rollout/pause:
    parameters: *skill
    post:
      operationId: pauseRollout
      summary: Stay at this step. A bad canary is still rolled back
      <<: &order {tags: [rollouts], may_take: Order, gives: Rollout, refusals: [404, 409, 413]}
  /v1/skills/{name}/rollout/resume:
    parameters: *skill
    post: {operationId: resumeRollout, summary: Go on after a pause and accept its fields, <<: *order}
  /v1/skills/{name}/rollout/promote:
    parameters: *skill
    post: {operationId: promoteRollout, summary: Give the canary all calls now, <<: *order}
  /v1/skills/{name}/rollout/abort:
    parameters: *skill
    post: {operationId: abortRollout, summary: Give the stable version all calls again, <<: *order}
  /v1/rollouts:
    get:
      operationId: listRollouts
      tags: [rollouts]
      summary: The rollouts of the skills that the caller administers, the newest first
      description: Each is as of its last change, without the evidence of a step under way.
      parameters:
        - {name: skill, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 500, default: 50}}
      gives: Rollouts
  /v1/rollouts/{id}:
    parameters: &rollout
      - {name: id, in: path, required: true, schema: {type: string, pattern: "^[0-9a-f]{12}$"}}
    get:
      operationId: getRolloutById
      tags: [rollouts]
      summary: A rollout, under way or ended, with its `history`
      gives: Rollout
      refusals: [404, 409]
  /v1/rollouts/{id}/pause:
    parameters: *rollout
    post: {operationId: pauseRolloutById, summary: Stay at this step, <<: *order}
  /v1/rollouts/{id}/resume:
    parameters: *rollout
    post: {operationId: resumeRolloutById, summary: Go on after a pause and accept its fields, <<: *order}
  /v1/rollouts/{id}/promote:
    parameters: *rollout
    post: {operationId: promoteRolloutById, summary: Give the canaries all calls now, <<: *order}
  /v1/rollouts/{id}/abort:
    parameters: *rollout
    post: {operationId: abortRolloutById, summary: Give the stable versions all calls again, <<: *order}

  /v1/audit:
    get:
      operationId: readAudit
      tags: [gateway]
      summary: The audit log of the skills that the caller administers, the newest first
      parameters:
        - {name: skill, in: query, schema: {type: string}}
        - {name: version, in: query, schema: {type: string}}
        - {name: caller, in: query, schema: {type: string}}
        - {name: user, in: query, schema: {type: string}}
        - {name: kind, in: query, schema: {$ref: "#/components/schemas/Kind"}}
        - {name: outcome, in: query, schema: {type: string}}
        - {name: trace_id, in: query, schema: {type: string}}
        - {name: since, in: query, schema: {type: string, format: date-time}}
        - {name: until, in: query, schema: {type: string, format: date-time}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - name: cursor
          in: query
          description: That of the page before.
          schema: {type: string, pattern: '^[0-9]+\.[0-9]+_[0-9a-f]+$'}
      gives: AuditPage
  /v1/identity:
    get:
      operationId: getIdentity
      tags: [gateway]
      summary: Who the caller is, and what its roles allow
      parameters: [*user]
      gives: Identity
  /.well-known/oauth-protected-resource:
    get: &metadata
      operationId: getResourceMetadata
      tags: [gateway]
      summary: Where to sign in (RFC 9728), on a gateway with `oidc`
      security: []
      gives: ResourceMetadata
      refusals: [404]
    options:
      operationId: preflightResourceMetadata
      tags: [gateway]
      summary: Lets a page of any origin read the metadata
      security: []
      responses:
        "204": &allowed {description: It may.}
  /.well-known/oauth-protected-resource/mcp:
    get:
      <<: *metadata
      operationId: getMcpResourceMetadata
      summary: Where an MCP client signs in (RFC 9728), on a gateway with `oidc`
    options:
      operationId: preflightMcpResourceMetadata
      tags: [gateway]
      summary: Lets a page of any origin read the metadata of /mcp
      security: []
      responses:
        "204": *allowed
  /metrics:
    get:
      operationId: getMetrics
      tags: [gateway]
      summary: Prometheus metrics of this replica
      responses:
        "200":
          description: Without a role that has `metrics`, only those of the caller's skills.
          content: {text/plain: {schema: {type: string}}}
  /healthz:
    get:
      operationId: isAlive
      tags: [gateway]
      summary: Whether the process answers
      security: []
      gives: Probe
  /readyz:
    get:
      operationId: isReady
      tags: [gateway]
      summary: Whether it should get requests
      security: []
      gives: Probe
      responses:
        "503":
          description: It is starting or draining.
          content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}
  /openapi.json:
    get:
      operationId: getOpenapi
      tags: [gateway]
      summary: This document
      security: []
      responses:
        "200": {description: OpenAPI 3.1., content: {application/json: {schema: {type: object}}}}
  /:
    get:
      operationId: getConsole
      tags: [gateway]
      summary: The console
      security: []
      responses:
        "200": {description: Its page., content: {text/html: {}}}
        "304": &unchanged {description: The browser's copy is current.}
  /console/{file}:
    parameters:
      - {name: file, in: path, required: true, schema: {type: string, examples: [main.js]}}
    get:
      operationId: getConsoleFile
      tags: [gateway]
      summary: A file of the console
      security: []
      refusals: [404]
      responses:
        "200":
          description: The file.
          content: {text/javascript: {}, text/css: {}, text/html: {}, image/svg+xml: {}}
        "304": *unchanged

components:
  securitySchemes:
    key: {type: http, scheme: bearer, description: "A caller's key, or an OIDC token."}
  parameters:
    name: {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
    pattern:
      name: name
      in: path
      required: true
      description: A skill's name, or a pattern with up to three `*`, which each stand for any text.
      schema: {type: string, pattern: "^[A-Za-z_*][A-Za-z0-9_*-]{0,79}$", examples: [get_weather, "hr_*"]}
    force:
      name: force
      in: query
      description: Even if it has dependants or recent callers.
      schema: {type: boolean}
    user:
      name: X-User-Id
      in: header
      description: The end user that the caller acts for.
      schema: {type: string, maxLength: 256}
    session:
      name: X-Session-Id
      in: header
      description: Keeps calls on one version. A `session` in the request wins.
      schema: {type: string, maxLength: 256}
    idempotencyKey:
      name: Idempotency-Key
      in: header
      description: A repeat with the same key gets the first result.
      schema: {type: string, maxLength: 256}
    timeout:
      name: X-Timeout
      in: header
      description: How many seconds the caller will wait.
      schema: {type: number, exclusiveMinimum: 0, maximum: 86400}
    timeZone:
      name: X-Time-Zone
      in: header
      description: For the dates that a model writes. The default is UTC.
      schema: {type: string, examples: [Asia/Shanghai, "+08:00"]}
    traceparent:
      name: traceparent
      in: header
      description: The caller's span, in W3C's form.
      schema: {type: string}
  responses:
    ChatError:
      description: In OpenAI's form, unless the request was refused before it reached chat.
      content:
        application/json:
          schema:
            anyOf: [{$ref: "#/components/schemas/ChatError"}, {$ref: "#/components/schemas/Result"}]
    McpError:
      description: A JSON-RPC error, unless the request was refused before it reached MCP.
      content:
        application/json:
          schema:
            anyOf: [{$ref: "#/components/schemas/JsonRpc"}, {$ref: "#/components/schemas/Result"}]
