#!/bin/sh
# Makes a tarball of PROGRAM in DIR, and a .deb too where Debian's tools are.
set -eu
umask 022

[ $# -eq 2 ] || { echo "usage: $0 PROGRAM DIR" >&2 && exit 2; }
mkdir -p "$2"
program=$(realpath "$1") out=$(realpath "$2")
cd "$(dirname "$0")/.."
version=$("$program" --version | cut -d' ' -f2)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# The tarball is a prefix, to unpack into /usr/local or anywhere else.
name=shrike-$version-linux-$(uname -m)
prefix=$stage/$name
install -D --strip "$program" "$prefix/bin/shrike"
install tuning/shrike-pin-irqs "$prefix/bin"
install -D -m 644 -t "$prefix/share/doc/shrike" README.md CHANGELOG.md LICENSE
install -D -m 644 -t "$prefix/share/doc/shrike/docs" docs/*.md docs/*.png docs/*.svg
install -D -m 644 -t "$prefix/share/shrike" tuning/shrike.service tuning/shrike.toml tuning/sysctl.conf tuning/seccomp.json
for target in bash:bash-completion/completions/shrike zsh:zsh/vendor-completions/_shrike fish:fish/vendor_completions.d/shrike.fish; do
    "$program" completions "${target%%:*}" >"$stage/completions"
    install -D -m 644 "$stage/completions" "$prefix/share/${target#*:}"
done
tar --create --gzip --owner=0 --group=0 --sort=name --file "$out/$name.tar.gz" --directory "$stage" "$name"
echo "$out/$name.tar.gz"

command -v dpkg-shlibdeps >/dev/null || { echo "No .deb is made, since dpkg-dev is not installed." >&2 && exit 0; }
root=$stage/root
install -D -t "$root/DEBIAN" tuning/debian/*
mv "$prefix" "$root/usr"
mv "$root/usr/share/doc/shrike/LICENSE" "$root/usr/share/doc/shrike/copyright"
install -D -m 644 -t "$root/lib/systemd/system" tuning/shrike.service
install -D -m 644 -t "$root/etc/shrike" tuning/shrike.toml
echo /etc/shrike/shrike.toml >"$root/DEBIAN/conffiles"
# dpkg-shlibdeps runs only beside a debian/control, which it does not need to read.
install -D /dev/null "$stage/debian/control"
libraries=$(cd "$stage" && dpkg-shlibdeps -O root/usr/bin/shrike | sed 's/^shlibs:Depends=//')
[ -n "$libraries" ]
architecture=$(dpkg --print-architecture)
# From the variables that Debian's tools read. dpkg warns of a package that lacks the field.
address=${DEBEMAIL:-${EMAIL:-}} person=${DEBFULLNAME:-${NAME:-}}
case $address in
'') maintainer=${person:-None (a local build)} ;;
*\<*) maintainer="${DEBFULLNAME:-${address%% <*}} <${address#*<}" ;;
*) maintainer="${person:+$person }<$address>" ;;
esac
cat >"$root/DEBIAN/control" <<END
Package: shrike
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: $libraries, passwd
Section: database
Priority: optional
Description: thread-per-core search server that speaks Typesense's API
 The server, its command-line client and web console, and a systemd service.
END
dpkg-deb --root-owner-group --build "$root" "$out/shrike_${version}_$architecture.deb" >/dev/null
echo "$out/shrike_${version}_$architecture.deb"
