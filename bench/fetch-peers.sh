#!/bin/sh
# Installs the servers that Shrike is compared with into DIR, for `shrike-bench run --peers DIR`.
set -eu

opensearch=3.5.0
meilisearch=1.5.1

if [ $# -ne 1 ] || [ -z "$1" ] || [ "${1#-}" != "$1" ]; then
    echo "usage: $0 DIR    installs OpenSearch $opensearch and Meilisearch $meilisearch into DIR" >&2
    exit 2
fi
# micromamba takes a prefix without a slash for the name of an environment.
prefix=$(realpath -m -- "$1")

installed() {
    set -- "$prefix/conda-meta/$1"-*.json
    [ -e "$1" ]
}

if ! installed "opensearch-$opensearch" || ! installed "meilisearch-$meilisearch"; then
    if ! command -v micromamba >/dev/null; then
        cat >&2 <<END
$0: micromamba is needed to fetch OpenSearch and Meilisearch, and is not on the PATH.
Install it (https://mamba.readthedocs.io), or give your own copies to \`shrike-bench run\`
with --opensearch and --meilisearch, or measure Shrike alone with --engines shrike.
END
        exit 1
    fi
    if [ -d "$prefix/conda-meta" ]; then action=install; else action=create; fi
    micromamba "$action" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
        "opensearch=$opensearch" "meilisearch=$meilisearch"
fi
echo "OpenSearch $opensearch and Meilisearch $meilisearch are in $prefix"
