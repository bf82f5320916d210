#!/bin/bash
# build.sh PYTHON FOLDER [RPMBUILD_OPTION...] writes the RPMs and the source RPM into FOLDER.
set -euo pipefail
python=$1 out=$(realpath -m "$2")
shift 2
cd "$(dirname "$0")/../.."
umask 022
version=$("$python" -c 'import slurm_hooks; print(slurm_hooks.__version__)')
top=$(mktemp -d)
trap 'rm -rf "$top"' EXIT
source=$top/gpueff-$version node=$top/gpueff-$version/node admin=$top/gpueff-$version/admin
mkdir -p "$node"/usr/lib/{gpueff,systemd/system} "$admin"/usr/lib/systemd/system "$top/SOURCES" "$out"

"$python" -m pip install -q --no-compile --target "$admin/usr/lib/gpueff" . 2> >(grep -v ^WARNING >&2)
# Without their optional C parts, the libraries suit any architecture and any Python.
find "$admin" -name '*.so' -delete
rm -rf "$admin"/usr/lib/gpueff/{bin,pip,pip-*,example.py}
mv "$admin"/usr/lib/gpueff/{slurm_hooks,gpueff.py,click,click-[0-9]*,pynvml.py,nvidia_ml_py*} "$node/usr/lib/gpueff"

install -D packaging/rpm/gpueff "$node/usr/bin/gpueff"
install -Dm644 packaging/config.toml "$node/etc/gpueff/config.toml"
install -Dm644 packaging/sysusers.conf "$node/usr/lib/sysusers.d/gpueff.conf"
install -Dm644 packaging/tmpfiles.conf "$node/usr/lib/tmpfiles.d/gpueff.conf"
for unit in packaging/systemd/*; do
    sed 's|^ExecStart=|&/usr/bin/|' "$unit" >"$admin/usr/lib/systemd/system/${unit##*/}"
done
mv "$admin/usr/lib/systemd/system/gpueff-sampler.service" "$node/usr/lib/systemd/system"
"$python" -m slurm_hooks install-files --share "$admin/usr/share" --plugin "$source/spank" >/dev/null
for part in node admin; do
    (cd "$source/$part" && find usr -path 'usr/lib/gpueff/*' -prune -print -o -type f -print) |
        sed 's|^|/|' >"$source/$part.files"
done
cp -r README.md CHANGELOG.md LICENSE docs "$source"

tar -C "$top" -czf "$top/SOURCES/gpueff-$version.tar.gz" "gpueff-$version"
sed "s/@VERSION@/$version/" packaging/rpm/gpueff.spec >"$top/gpueff.spec"
# The build's needs are not in rpm's database on Debian.
rpmbuild --quiet --nodeps --define "_topdir $top" "$@" -ba "$top/gpueff.spec"
cp -v "$top"/RPMS/*/*.rpm "$top"/SRPMS/*.rpm "$out"
