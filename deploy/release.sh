#!/bin/sh
# A pipeline's steps for a new version of a skill. It needs SKILLWAY_URL and SKILLWAY_API_KEY.
#
#   release.sh ship NAME VERSION FILE DEPLOY-COMMAND...   exits 0 only if VERSION has all calls
#   release.sh retire NAME VERSION REMOVE-COMMAND...      a day or more later, for the old version
#
# Options of the rollout come from the environment, as in SKILLWAY_STEPS=10,50,100 SKILLWAY_SOAK=300.
set -eu

ship() {
    name=$1 version=$2 file=$3
    shift 3
    skillway check "$file"
    # Beside the old version, never over it: a roll-back needs its instances.
    "$@"
    # A skill's first version gets every call by itself, and a job that is run again has no work.
    tries=0
    until weight=$(weight_of "$name" "$version"); do
        [ $((tries += 1)) -lt "${RELEASE_TRIES:-150}" ] ||
            fail "$name $version has no route or no healthy instance. Look at its log."
        sleep 2
    done
    [ "$weight" = 100 ] || skillway rollout start "$name" "$version" --wait
    echo "$name $version has all calls."
}

retire() {
    name=$1 version=$2
    shift 2
    # Refuses while the version has weight, dependants, or callers in the last 24 hours.
    skillway retire "$name" "$version"
    "$@"
}

# Fails until the version has a healthy instance and its skill a route.
weight_of() {
    skillway skills --json | python3 -c '
import json, sys
name, wanted = sys.argv[1:]
skills = json.loads(sys.stdin.read() or "{}").get("skills", ())
versions = {v["version"]: v for s in skills if s["name"] == name for v in s["versions"]}
healthy = any(i["healthy"] for i in versions.get(wanted, {}).get("instances", ()))
if not (healthy and any(v["weight"] for v in versions.values())):
    sys.exit(1)
print(versions[wanted]["weight"])' "$1" "$2"
}

fail() { echo "$*" >&2; exit 1; }

if { [ "${1:-}" = ship ] && [ $# -ge 5 ]; } || { [ "${1:-}" = retire ] && [ $# -ge 4 ]; }; then
    "$@"
else
    fail "Usage: $0 ship NAME VERSION FILE DEPLOY-COMMAND... | retire NAME VERSION REMOVE-COMMAND..."
fi
