#!/bin/sh
# A pipeline's steps for a new build. It needs SKILLWAY_URL and SKILLWAY_API_KEY.
#
#   release.sh ship SKILLS ID FILE DEPLOY-COMMAND...   exits 0 only if build ID has all calls
#   release.sh retire SKILLS VERSION REMOVE-COMMAND... later, for the build that lost
#
# SKILLS is a name or a pattern such as 'hr_*'. VERSION is +ID for a build, or one such as 1.0.0.
# The deploy command must serve FILE with --build ID, or with SKILLWAY_BUILD set to it.
# Options of the rollout come from the environment, as in SKILLWAY_STEPS=10,50,100 SKILLWAY_SOAK=300,
# or else from `rollouts` in the gateway's config.
set -eu

ship() {
    skills=$1 build=$2 file=$3
    shift 3
    skillway check "$file" --build "$build"
    shipped=$(skillway check "$file" --build "$build" --json | matching_checks)
    # Beside the last build, never over it: a roll-back needs its instances.
    "$@"
    # A rollout takes the skills that have the build when it starts, so all must have it by then.
    tries=0
    until pending=$(without_all_calls); do
        [ $((tries += 1)) -lt "${RELEASE_TRIES:-150}" ] ||
            fail "Build $build has no route or no healthy instance for $pending. Look at its log."
        sleep 2
    done
    # A skill's first build gets every call by itself, and a job that is run again has no work.
    [ -z "$pending" ] || skillway rollout start "$skills" "+$build" --wait || follow "${pending%% *}"
    echo "Build $build of $skills has all calls."
}

# The gateway's `auto`, or an earlier run of this job, may have started this build's rollout.
follow() {
    if skillway rollout status "$1" --json 2>/dev/null | is_under_way; then
        echo "Following the rollout of build $build that is under way."
        skillway rollout status "$1" --watch
    fi
    pending=$(without_all_calls) && [ -z "$pending" ] ||
        fail "Build $build of $skills was not promoted."
}

retire() {
    skills=$1 version=$2
    shift 2
    retiring=$(skillway skills --json | matching_versions)
    # Refuses while a version has weight, a rollout, dependants or recent callers. The command's
    # own 30 days would reach back to when this build was the stable one.
    for each in $retiring; do
        skillway retire "${each%@*}" "${each#*@}" --since "${SKILLWAY_SINCE:-24h}"
    done
    "$@"
}

# Each NAME@VERSION of the file that is to be shipped.
matching_checks() {
    with_json '
found = [s["skill"] + "@" + s["new"] for s in reply["skills"] if fnmatchcase(s["skill"], words[0])]
print(*found) if found else sys.exit(f"No skill in {words[1]} matches {words[0]}.")' "$skills" "$file"
}

# Each NAME@VERSION of the mesh that is to be retired.
matching_versions() {
    with_json '
pattern, wanted = words
skills = [s for s in reply["skills"] if fnmatchcase(s["name"], pattern)]
if not skills:
    sys.exit(f"No skill matches {pattern}. `skillway skills` lists them.")
for skill in skills:
    for version in (v["version"] for v in skill["versions"]):
        if wanted in (version, "+" + version.partition("+")[2]):
            print(skill["name"] + "@" + version)' "$skills" "$version"
}

# The shipped skills whose build lacks some calls. While any has no route or no healthy instance,
# it names those instead, and fails.
without_all_calls() {
    skillway skills --json | with_json '
listed = {s["name"]: {v["version"]: v for v in s["versions"]} for s in reply["skills"]}
absent, pending = [], []
for name, _, version in (each.partition("@") for each in words[0].split()):
    versions = listed.get(name, {})
    healthy = any(i["healthy"] for i in versions.get(version, {}).get("instances", ()))
    if not (healthy and any(v["weight"] for v in versions.values())):
        absent.append(name)
    elif versions[version]["weight"] != 100:
        pending.append(name)
print(*(absent or pending))
sys.exit(bool(absent))' "$shipped"
}

is_under_way() {
    with_json '
active = reply.get("state") in ("running", "paused")
sys.exit(not (active and reply["canary"].endswith("+" + words[0])))' "$build"
}

# Runs Python code, with the JSON on its input as `reply` and the other arguments as `words`.
with_json() {
    code=$1
    shift
    python3 -c "import json, sys
from fnmatch import fnmatchcase
reply, words = json.loads(sys.stdin.read() or '{\"skills\": []}'), sys.argv[1:]
$code" "$@"
}

fail() { echo "$*" >&2; exit 1; }

if { [ "${1:-}" = ship ] && [ $# -ge 5 ]; } || { [ "${1:-}" = retire ] && [ $# -ge 4 ]; }; then
    "$@"
else
    fail "Usage: $0 ship SKILLS ID FILE DEPLOY-COMMAND... | retire SKILLS VERSION REMOVE-COMMAND..."
fi
