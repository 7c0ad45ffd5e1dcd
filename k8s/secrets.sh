#!/bin/sh
# Makes the Secrets that the manifests need, in kubectl's current cluster. One that exists is kept.
#
#   k8s/secrets.sh consul                  gossip key, ACL bootstrap and the agents' token
#   k8s/secrets.sh gateway                 its Consul token, callers' keys, and the store's URL,
#                                          which it reads from SKILLWAY_STORE
#   k8s/secrets.sh team NAMESPACE PREFIX   a token for the skills whose names start with PREFIX
#
# With a Consul of your own, set CONSUL=consul, and the variables that this command reads.
set -eu
here=$(dirname "$0")
policies=$here/../deploy/consul

fail() { echo "$*" >&2; exit 1; }
random() { od -An -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }
uuid() { echo "$(random 4)-$(random 2)-$(random 2)-$(random 2)-$(random 6)"; }

# NAMESPACE NAME KEY; empty if there is no such Secret.
secret() {
    encoded=$(kubectl get secret -n "$1" "$2" --ignore-not-found -o "jsonpath={.data.$3}") || exit
    printf %s "$encoded" | base64 -d
}

# NAMESPACE NAME, then keys and values. They go by a pipe, so that no list of processes shows them.
keep() {
    found=$(kubectl get secret -n "$1" "$2" --ignore-not-found -o name)
    [ -z "$found" ] || return 0
    {
        printf 'apiVersion: v1\nkind: Secret\nmetadata: {namespace: "%s", name: %s}\ndata:\n' "$1" "$2"
        shift 2
        while [ $# -gt 0 ]; do
            printf '  %s: %s\n' "$1" "$(printf %s "$2" | base64 | tr -d '\n')"
            shift 2
        done
    } | kubectl create -f -
}

# Runs Consul's command with the management token, in a server's pod unless CONSUL is set.
# That token and `token_secret` go by a pipe, since the API server logs the arguments of an exec.
consul_command() {
    if [ -n "${CONSUL:-}" ]; then
        CONSUL_HTTP_TOKEN=${management:-${CONSUL_HTTP_TOKEN:-}} $CONSUL "$@" \
            ${token_secret:+-secret "$token_secret"}
    else
        # shellcheck disable=SC2016
        { echo "$management"; echo "${token_secret:-}"; cat; } |
            kubectl exec -i -n consul consul-server-0 -- sh -c 'read -r token; read -r secret
                CONSUL_HTTP_TOKEN=$token exec consul "$@" ${secret:+-secret "$secret"}' sh "$@"
    fi
}

secret_id() { sed -n 's/^SecretID: *//p' | grep .; }

# NAME, with the rules on standard input. Running it again brings the rules up to date.
policy() {
    if consul_command acl policy read -name "$1" </dev/null >/dev/null 2>&1; then
        consul_command acl policy update -name "$1" -rules - >/dev/null
    else
        consul_command acl policy create -name "$1" -rules - >/dev/null
    fi
}

# NAMESPACE POLICY
grant() {
    token=$(secret "$1" consul-token token)
    [ -z "$token" ] || return 0
    token=$(consul_command acl token create -description "$2" -policy-name "$2" </dev/null | secret_id)
    keep "$1" consul-token token "$token"
}

set_up_consul() {
    agent=$(uuid)
    gossip=$(head -c 32 /dev/urandom | base64)
    keep consul consul-agent token "$agent" secrets.hcl \
        "$(printf 'encrypt = "%s"\nacl {\n  tokens {\n    agent = "%s"\n  }\n}' "$gossip" "$agent")"
    [ -n "${CONSUL:-}" ] ||
        kubectl rollout status -n consul statefulset/consul-server --timeout=10m
    tries=0
    while [ -z "$management" ]; do
        management=$(consul_command acl bootstrap </dev/null | secret_id) && break
        [ $((tries += 1)) -lt 60 ] || fail "Consul's ACLs could not be bootstrapped."
        sleep 1
    done
    keep consul consul-management token "$management"
    policy consul-agent <"$here/consul/agent-policy.hcl"
    consul_command acl token list </dev/null | grep -q '^Description: *consul-agent$' && return
    token_secret=$(secret consul consul-agent token)
    consul_command acl token create -description consul-agent -policy-name consul-agent \
        </dev/null >/dev/null
}

set_up_gateway() {
    store=$(secret skillway gateway-store url)
    case ${store:=${SKILLWAY_STORE:-}} in
    postgres*://*) ;;
    *) fail "Replicas share a PostgreSQL. Set SKILLWAY_STORE=postgresql://USER:PASSWORD@HOST/DATABASE." ;;
    esac
    keep skillway gateway-store url "$store"
    keep skillway gateway-keys operator "$(random 24)" app "$(random 24)" prometheus "$(random 24)"
    policy skillway-gateway <"$policies/gateway.hcl"
    grant skillway skillway-gateway
}

set_up_team() {
    case $2 in
    "" | *[!A-Za-z0-9_-]*) fail "A prefix is the start of skills' names, such as meeting_, with no *." ;;
    esac
    kubectl get namespace "$1" >/dev/null
    rules=$(sed "s/meeting_/$2/g" "$policies/team.hcl")
    echo "$rules" | policy "skillway-team-$1"
    grant "$1" "skillway-team-$1"
}

case "${1:-}:$#" in
consul:1 | gateway:1 | team:3) ;;
*) fail "Usage: $0 consul | gateway | team NAMESPACE PREFIX" ;;
esac
management=$(secret consul consul-management token)
step=$1
shift
"set_up_$step" "$@"
