#!/bin/sh
# Runs PROGRAM on DATA_DIR at ADDRESS, adds the demo collection, and prints a search to try.
set -eu

program=$1 data=$2 url=http://$3
demo=$(dirname "$0")

"$program" serve --data-dir "$data" --listen "$3" &
server=$!
# A background command ignores Ctrl-C until it sets a handler, so the signal is passed on.
trap 'kill "$server" 2>/dev/null; wait "$server"' TERM
trap 'wait "$server"' INT

# The key travels on standard input, where other users cannot see it.
call() {
    path=$1
    shift
    printf 'X-TYPESENSE-API-KEY: %s\n' "${SHRIKE_API_KEY:-$(cat "$data/api-key" 2>/dev/null)}" |
        curl --silent --fail --noproxy '*' --output /dev/null --header @- "$@" "$url$path"
}

until sleep 0.2 && kill -0 "$server" 2>/dev/null && call /collections; do
    kill -0 "$server" 2>/dev/null || exit 1
done

if ! call /collections/birds; then
    call /collections --data-binary "@$demo/schema.json"
    call /collections/birds/documents/import --data-binary "@$demo/birds.jsonl"
fi

if [ -n "${SHRIKE_API_KEY:-}" ]; then key=\$SHRIKE_API_KEY; else key="\$(cat '$(realpath "$data")/api-key')"; fi
cat <<END

Shrike is running, with a collection of birds. Paste this into another terminal:

  curl -H "X-TYPESENSE-API-KEY: $key" \\
    '$url/collections/birds/documents/search?q=hunts+insects&facet_by=family'

The console is at $url/console. Ctrl-C stops the server.
END
wait "$server"
