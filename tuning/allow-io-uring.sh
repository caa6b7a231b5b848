#!/bin/sh
# Prints the seccomp profile PROFILE with io_uring allowed, and all else as it was. Needs jq.
set -eu

[ $# -eq 1 ] || { echo "usage: $0 PROFILE > shrike-seccomp.json" >&2 && exit 2; }
jq '.syscalls += [{names: ["io_uring_setup", "io_uring_enter", "io_uring_register"], action: "SCMP_ACT_ALLOW"}]' <"$1"
