// The result of a call.

import { queryOf } from "./api.js";
import { h } from "./dom.js";
import { duration } from "./format.js";
import { address, badge, jsonBlock, traceLink } from "./widgets.js";

// `user` is the end user for whom a key made the call.
export function resultView(page, { data, error, skill, version, trace_id }, { ms, user, isJobPage } = {}) {
  const link = (section, id, text) => id && h("a", { href: address(section, id) + queryOf({ user }) }, text);
  return h(
    "div.stack.result",
    h(
      "div.row.wrap",
      badge(error?.code ?? "success"),
      h("span.muted", [version, error && `stage: ${error.stage}`, ms && duration(ms)].filter(Boolean).join(" · ")),
      page.administers(skill) && trace_id && traceLink(trace_id, "Trace"),
      link("approvals", error?.approval_id, "Open the approval"),
      !isJobPage && link("jobs", error?.details?.job_id, "Open the job"),
    ),
    error && h("p.prose", error.message),
    error ? error.details && jsonBlock(error.details) : jsonBlock(data),
  );
}
