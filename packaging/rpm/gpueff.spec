# build.sh puts the Python libraries into the source archive, so a rebuild needs no network.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
%global lib /usr/lib/gpueff
%global units /usr/lib/systemd/system
%global compile for python in /usr/bin/python3.1[1-9]; do :; done; "$python" -I -m compileall -q %{lib} >/dev/null || :

Name: gpueff
Version: @VERSION@
Release: %{?build_number}%{!?build_number:1}
Summary: How many of a Slurm cluster's GPU-hours produced work that was kept
License: MIT AND BSD-3-Clause AND Apache-2.0 AND ZPL-2.1
Source0: gpueff-%{version}.tar.gz
BuildRequires: gcc make /usr/include/slurm/spank.h
AutoReqProv: no
Requires: gpueff-node = %{version}-%{release}

%description
The reconciler, reports, mail and the query server, for the admin host and login nodes.

%package node
Summary: gpueff's hooks and sampler
BuildArch: noarch
AutoReqProv: no
Requires: (python3.11 or python3.12 or python3 >= 3.11)
Requires: coreutils util-linux systemd

%description node
For every compute node, and for the controller if gpueff is its MailProg.

%package spank
Summary: gpueff's options for sbatch, salloc and srun
AutoReqProv: no

%description spank
It must match the site's Slurm, so rebuild it from the source RPM.

%prep
%setup -q

%build
make -C spank

%install
cp -a node/. admin/. %{buildroot}
install -D spank/gpueff.so %{buildroot}/usr/lib64/gpueff/gpueff.so
install -d %{buildroot}/etc/slurm/plugstack.conf.d
echo 'optional /usr/lib64/gpueff/gpueff.so' >%{buildroot}/etc/slurm/plugstack.conf.d/gpueff.conf

%post node
systemd-sysusers /usr/lib/sysusers.d/gpueff.conf && systemd-tmpfiles --create /usr/lib/tmpfiles.d/gpueff.conf || :
# The hooks belong to no package, so rpm never takes them from under Slurm.
/usr/bin/gpueff install-files --hooks /etc/slurm >/dev/null || :

%posttrans node
%{compile}
[ ! -d /run/systemd/system ] || { systemctl daemon-reload && systemctl try-restart gpueff-sampler; } || :

%preun node
if [ "$1" = 0 ]; then
    # A Prolog or Epilog glob that matches nothing drains the node, so each hook leaves a stub.
    for hook in /etc/slurm/prolog.d/*-gpueff-*.sh /etc/slurm/epilog.d/*-gpueff-*.sh; do
        [ -f "$hook" ] && stub=${hook%/*}/.stub && printf '#!/bin/sh\n# gpueff has been removed.\n' >"$stub" &&
            chmod 755 "$stub" && mv "$stub" "$hook"
    done
    [ ! -d /run/systemd/system ] || systemctl disable --now gpueff-sampler
    find %{lib} -name __pycache__ -prune -exec rm -r {} +
fi
exit 0

%posttrans
%{compile}
[ ! -d /run/systemd/system ] || { systemctl daemon-reload && systemctl try-restart gpueff-serve; } || :

%preun
if [ "$1" = 0 ]; then
    [ ! -d /run/systemd/system ] || systemctl disable --now gpueff-reconcile.timer gpueff-serve
    find %{lib} -name __pycache__ -prune -exec rm -r {} +
fi
exit 0

%files -f admin.files
%doc README.md CHANGELOG.md docs

%files node -f node.files
%license LICENSE
%dir %{lib}
%dir /etc/gpueff
%config(noreplace) /etc/gpueff/config.toml

%files spank
/usr/lib64/gpueff
%config(noreplace) /etc/slurm/plugstack.conf.d/gpueff.conf
