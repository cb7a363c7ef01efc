# `make image` builds the static binaries and then this.
FROM scratch
COPY dist/bin/hostconfig-controller dist/bin/hostconfig-agent /
