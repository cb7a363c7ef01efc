Name: lab-shell
Version: 1
Release: 1
Summary: Tells rpm about the shell that scriptlets need
License: Apache-2.0
BuildArch: noarch
Provides: /bin/sh

%description
The shell itself was installed by dpkg.

%files
