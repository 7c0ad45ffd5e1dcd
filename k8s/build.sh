#!/bin/sh
# Deploys or removes one build of k8s/skill, in kubectl's current cluster, by the overlay k8s/canary.
#
#   k8s/build.sh apply ID [KUBECTL-OPTION...]    starts it beside the other builds
#   k8s/build.sh delete ID [KUBECTL-OPTION...]   removes it, and no other
set -eu
here=$(dirname "$0")

fail() { echo "$*" >&2; exit 1; }

case "${1:-} ${2:+ID}" in
    "apply ID" | "delete ID") ;;
    *) fail "Usage: $0 apply|delete ID [KUBECTL-OPTION...]" ;;
esac
verb=$1 id=$2
shift 2
export LC_ALL=C
case $id in
    *[!0-9A-Za-z.-]* | [.-]*)
        fail "'$id' cannot name both a build and an image. Use a commit hash, or letters, digits and -."
esac

# Names and labels are short and in lower case. The checksum keeps two builds from sharing one.
name=$(printf %s "$id" | tr A-Z. a-z- | cut -c1-20)
if [ "$name" != "$id" ] || [ "${name%-}" != "$name" ]; then
    name=$name-$(printf %s "$id" | cksum | cut -d' ' -f1)
fi

copy=$(mktemp -d)
trap 'rm -r "$copy"' EXIT
cp -R "$here/skill" "$here/canary" "$copy"
sed "s/build-name\"/$name\"/; s/\"build-id\"/\"$id\"/" "$here/canary/kustomization.yaml" \
    > "$copy/canary/kustomization.yaml"
kubectl "$verb" -k "$copy/canary" "$@"
