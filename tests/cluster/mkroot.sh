#!/bin/bash
# mkroot.sh SUITE DIR [seff] unpacks another Debian suite's Slurm into DIR, from the configured apt
# mirror; if asked, also the seff of its source package. It installs nothing. lab.sh takes DIR as
# SLURM_ROOT.
set -euo pipefail
suite=$1 root=$(realpath -m "$2")
work=$root.apt
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
mkdir -p "$work"/{lists/partial,cache/archives/partial,empty} "$root"/usr/{bin,sbin,lib,lib64} \
    "$root"/{tmp,proc,dev,sys,run,etc,var/tmp}
for name in bin sbin lib lib64; do ln -sfn usr/$name "$root/$name"; done
: >"$work/status"
for kind in deb deb-src; do
    echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
done >"$work/sources.list"
apt() {
    apt-get -qq -o Dir::Etc::sourcelist="$work/sources.list" -o Dir::Etc::sourceparts="$work/empty" \
        -o Dir::State::lists="$work/lists" -o Dir::State::status="$work/status" \
        -o Dir::State::extended_states="$work/ext" -o Dir::Cache="$work/cache" \
        -o APT::Sandbox::User=root "$@"
}
apt update
apt install -y --download-only --no-install-recommends slurmctld slurmd slurmdbd slurm-client \
    libslurm-perl libslurmdb-perl libslurm-dev perl bash dash coreutils sed grep mount util-linux python3 procps libc-bin
for package in "$work"/cache/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -xp --keep-directory-symlink -C "$root"
done
for name in slurmd slurmctld slurmstepd; do
    [ -e "$root/usr/sbin/$name" ] || ln -sf $name-wlm "$root/usr/sbin/$name"
done
if [ "${3:-}" = seff ]; then
    (cd "$work" && apt source --download-only slurm-wlm)
    tar -xOf "$work"/slurm-wlm_*.orig.tar.*[^c] --wildcards '*/contribs/seff/seff' >"$root/usr/bin/seff"
    chmod +x "$root/usr/bin/seff"
fi
cp /etc/passwd /etc/group "$root/etc/"
touch "$root/etc/hosts"
printf 'passwd: files\ngroup: files\nhosts: files\n' >"$root/etc/nsswitch.conf"
chroot "$root" /usr/sbin/ldconfig
rm -rf "$work"
touch "$root/complete"
