#!/bin/sh
# Starts and stops docker-compose.yml: deploy/compose.sh up | down [--volumes] | secrets
set -eu
cd "$(dirname "$0")/.."

compose() {
    if docker compose version >/dev/null 2>&1; then
        docker compose "$@"
    elif command -v docker-compose >/dev/null; then
        docker-compose "$@"
    else
        echo "This needs Docker with Compose. Without it, try: make demo" >&2
        exit 1
    fi
}

# A secret that is set stays, since PostgreSQL's volume remembers its password.
secrets() {
    touch .env
    chmod 600 .env
    [ -z "$(tail -c 1 .env)" ] || echo >>.env
    for name in POSTGRES_PASSWORD OPERATOR_KEY APP_KEY METRICS_KEY; do
        grep -q "${name}[[:space:]]*=[[:space:]]*[^[:space:]]" .env ||
            echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >>.env
    done
}

case "${1:-}" in
up)
    secrets
    compose build gateway
    # --wait would take the end of the one-off service for a failure.
    services=$(compose config --services | grep -vx first-split)
    # shellcheck disable=SC2086
    compose up --detach --wait $services
    compose run --rm -T first-split
    echo "Console  http://127.0.0.1:8080   (sign in with OPERATOR_KEY from .env)"
    echo "Traces   http://127.0.0.1:16686"
    ;;
down)
    shift
    compose down "$@"
    ;;
secrets)
    secrets
    ;;
*)
    echo "Usage: $0 up | down [--volumes] | secrets" >&2
    exit 2
    ;;
esac
