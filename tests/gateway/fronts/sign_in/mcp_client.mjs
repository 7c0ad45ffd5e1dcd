// Signs in with the official client, given a URL and a client id. The test stands in for the browser.

import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const [url, client_id] = process.argv.slice(2);
const redirectUrl = "http://127.0.0.1/callback";
const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => ({ client_id }),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => void (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (discovery) => void (saved.discovery = discovery),
  redirectToAuthorization: (page) => console.log(page.href),
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () => new Client({ name: "test", version: "1.0.0" });

const first = newTransport();
const refusal = await newClient().connect(first).catch((error) => error);
if (!(refusal instanceof UnauthorizedError)) throw refusal;
for await (const line of createInterface({ input: process.stdin })) {
  await first.finishAuth(new URL(line).searchParams);
}
const client = newClient();
await client.connect(newTransport());
console.log(JSON.stringify(await client.callTool({ name: "whoami", arguments: {} })));
await client.close();
