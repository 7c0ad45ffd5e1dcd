// A skill in Node.js. Run `node server.js [PORT]`, and `skillway register 127.0.0.1:PORT` beside it.
"use strict";

const path = require("node:path");
const { inspect } = require("node:util");
const grpc = require("@grpc/grpc-js");
const protoLoader = require("@grpc/proto-loader");
const { HealthImplementation } = require("grpc-health-check");

// In a project of your own, keep a copy of this file.
const PROTO = path.join(__dirname, "../../../protos/skill.proto");

const contract = {
  name: "word_count",
  version: "1.0.0",
  description: "Count the words and characters in a text, in any language.",
  inputSchemaJson: JSON.stringify({
    type: "object",
    properties: { text: { type: "string", maxLength: 10000, description: "The text to count." } },
    required: ["text"],
  }),
  outputSchemaJson: JSON.stringify({
    type: "object",
    properties: { words: { type: "integer" }, characters: { type: "integer" } },
    required: ["words", "characters"],
  }),
  effect: "read",
  keywords: ["count", "words", "length", "字数", "统计"],
  examplesJson: [JSON.stringify({ text: "Hello, world" })],
};

function count(text, granularity, counts = () => true) {
  let total = 0;
  for (const segment of new Intl.Segmenter("en", { granularity }).segment(text)) {
    if (counts(segment)) total += 1;
  }
  return total;
}

// `request.context` says who is calling: `caller`, `user`, `userVerified`, `roles`, `claimsJson` and,
// under the gateway's `upstreams`, `accessToken`. A field that is empty or false is left out.
function answer(request) {
  const { text } = JSON.parse(request.argumentsJson);
  if (!text.trim()) {
    return { error: { code: "skill_error", message: "The text is empty. Send some words." } };
  }
  const words = count(text, "word", (segment) => segment.isWordLike);
  return { dataJson: JSON.stringify({ words, characters: count(text, "grapheme") }) };
}

function invoke({ request }, reply) {
  try {
    reply(null, answer(request));
  } catch (error) {
    // The sidecar masks the user's token in errors, but it never sees this process's own log.
    const { traceId, accessToken } = request.context ?? {};
    const text = accessToken ? inspect(error).replaceAll(accessToken, "***") : inspect(error);
    console.error(`word_count crashed (trace ${traceId})`, text);
    reply(null, { error: { code: "skill_crashed", message: "word_count crashed." } });
  }
}

const { SkillService } = grpc.loadPackageDefinition(protoLoader.loadSync(PROTO)).skillway.v1;
const server = new grpc.Server();
server.addService(SkillService.service, {
  describe: (_call, reply) => reply(null, { contracts: [contract] }),
  invoke,
});
const health = new HealthImplementation({ "": "SERVING" });
health.addToServer(server);

// Loopback only: the sidecar is what checks that a call comes from a gateway.
const address = `127.0.0.1:${process.argv[2] ?? 50061}`;
server.bindAsync(address, grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) {
    console.error(`Cannot listen on ${address}. Name another port, or 0 for any free one.`);
    process.exit(1);
  }
  console.log(`Listening on 127.0.0.1:${port}`);
});

for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => {
    health.setStatus("", "NOT_SERVING");
    server.tryShutdown(() => process.exit(0));
    setTimeout(() => process.exit(0), 10000);
  });
}
