#!/bin/sh
# Installs those of the named tools that are missing, with apt-get or dnf.
set -eu

is_present() {
    case $1 in
    libclang) [ -n "${LIBCLANG_PATH:-}" ] || /sbin/ldconfig -p | grep -q 'libclang[-0-9]*\.so' ;;
    *) command -v "$1" >/dev/null ;;
    esac
}

debian='' fedora=''
for tool in "$@"; do
    is_present "$tool" && continue
    case $tool in
    cargo) echo "Shrike needs Rust 1.95 or later. Install it from https://rustup.rs" >&2 && exit 1 ;;
    libclang) debian="$debian libclang-dev" fedora="$fedora clang-devel" ;;
    g++) debian="$debian g++" fedora="$fedora gcc-c++" ;;
    shellcheck) debian="$debian shellcheck" fedora="$fedora ShellCheck" ;;
    *) debian="$debian $tool" fedora="$fedora $tool" ;;
    esac
done
[ -n "$debian" ] || exit 0

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# shellcheck disable=SC2086 # The lists are split into names on purpose.
if command -v apt-get >/dev/null; then
    echo "Installing$debian"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $debian
elif command -v dnf >/dev/null; then
    echo "Installing$fedora"
    as_root dnf install --assumeyes $fedora
else
    echo "Install these, as Debian names them, and try again:$debian" >&2
    exit 1
fi
